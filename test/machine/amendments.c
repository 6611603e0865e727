/* Amendments, times from paths and longer leases, a scenario for each rule. */
#include "script.h"

#define PAID "start, claim payment, report payment succeeded attempt=1"
#define DATED "time seat 600, time release 60, time answer 300, start"

static const Scenario Payloads[] = {
    {"an amendment that changes nothing is a duplicate",
     "amended",
     {{"start, amend * nothing", "duplicate ACCEPTED; execute payment"}}},
    {"a step that nobody has claimed keeps its key",
     "amended",
     {{"start, amend payment payload", "applied ACCEPTED; execute payment"}}},
    {"a step that was only answered retry gets a new key",
     "amended",
     {{"start, claim payment, report payment retry attempt=1, amend payment payload",
       "applied ACCEPTED; execute payment key=1"},
      {"report payment succeeded key=0", "conflict NEEDS_REVIEW payment_unknown; conflict on payment"}}},
    {"a step that may have had its effect keeps its payload",
     "amended",
     {{"start, claim payment, amend payment payload", "too_late ACCEPTED; leased payment"},
      {"report payment unknown attempt=1, amend payment payload", "too_late PAYMENT_UNKNOWN; lookup payment"},
      {"pass 11, claim payment, report payment absent attempt=2, amend payment payload",
       "too_late PAYMENT_PENDING; execute payment"},
      {"report payment succeeded, amend payment payload", "too_late ACCEPTED; execute shipping"},
      {"amend shipping payload", "applied ACCEPTED; execute shipping"}}},
    {"a new payload closes an error",
     "amended",
     {{"answer payment broken, start", "applied NEEDS_REVIEW payment_failed; error on payment"},
      {"answer payment done, amend payment payload", "applied ACCEPTED; execute payment"}}},
    {"a hold's lines change until the pivot is touched",
     "amended",
     {{PAID ", amend inventory payload inventory short", "refused ACCEPTED; execute shipping"},
      {"amend inventory payload", "applied ACCEPTED; execute shipping"},
      {"claim shipping, amend inventory payload", "too_late ACCEPTED; leased shipping"}}},
    {"an approval keeps its amount and its condition",
     "approved",
     {{"start, amend approval payload", "too_late ACCEPTED"},
      {"amend approval condition", "too_late ACCEPTED"},
      {"amend points payload", "applied ACCEPTED"}}},
    {"a saga that has turned back or finished is not amended",
     "amended",
     {{PAID ", cancel, amend shipping payload", "too_late COMPENSATING cancelled; execute payment.undo"},
      {"report payment.undo succeeded, amend shipping payload", "too_late CANCELLED cancelled"}}},
    {"a step with undo_always is touched from the start",
     "prepaid",
     {{"start, amend payment payload", "too_late ACCEPTED; execute payment"}}},
    {0}};

static const Scenario Times[] = {
    {"the deadline moves",
     "amended",
     {{PAID ", amend * deadline=3000, pass 2999, sweep", "- ACCEPTED; execute shipping"},
      {"pass 1, sweep", "- COMPENSATING deadline; execute payment.undo"}}},
    {"a deadline that has passed stays so, however late the sweep",
     "amended",
     {{PAID ", pass 1800, amend * deadline=3000", "too_late ACCEPTED"}}},
    {"a sleep and a wait take their times from paths",
     "dated",
     {{DATED ", pass 60, sweep, pass 299, sweep", "- ACCEPTED"},
      {"pass 1, sweep", "- CANCELLED answer_timed_out"}}},
    {"an instant that has passed is due at once",
     "dated",
     {{"time seat 600, time release -5, time answer -5, start, sweep", "- CANCELLED answer_timed_out"}}},
    {"an open timer moves, and one that has ended does not",
     "dated",
     {{DATED ", amend release until=10, pass 10, sweep, amend release until=10", "too_late ACCEPTED"},
      {"amend answer until=400, pass 399, sweep", "- ACCEPTED"},
      {"pass 1, sweep", "- CANCELLED answer_timed_out"}}},
    {"a rejection counts although the time of its wait cannot be read",
     "dated",
     {{"answer answer broken, time seat 600, start, sweep", "- NEEDS_REVIEW answer_failed; error on answer"},
      {"answer answer done, report answer rejected", "applied CANCELLED answer_rejected"}}},
    {0}};

static const Scenario Leases[] = {
    {"a lease grows and never shrinks",
     "order",
     {{"start, claim payment, pass 5, extend payment 30 attempt=1", "for 30 INVENTORY_HELD; leased payment"},
      {"extend payment 1 attempt=1", "for 30 INVENTORY_HELD; leased payment"},
      {"pass 29, sweep", "- INVENTORY_HELD; leased payment"},
      {"extend payment 30 attempt=2", "stale INVENTORY_HELD; leased payment"},
      {"pass 1, extend payment 30 attempt=1", "stale INVENTORY_HELD; leased payment"}}},
    {"absent is not conclusive until the longer lease is over",
     "order",
     {{"start, claim payment, extend payment 30 attempt=1, report payment unknown attempt=1, pass 11, claim "
       "payment, report payment absent attempt=2",
       "applied PAYMENT_UNKNOWN; lookup payment in 19"}}},
    {"the deadline binds the pivot's lease",
     "order",
     {{PAID ", claim shipping, extend shipping 9000 attempt=1",
       "for 1800 PAYMENT_AUTHORIZED; leased shipping"}}},
    {"the deadline does not bind an undo's lease",
     "order",
     {{PAID ", cancel, claim payment.undo, extend payment.undo 9000 attempt=1",
       "for 9000 COMPENSATING cancelled; leased payment.undo"}}},
    {0}};

int main(void)
{
    return PlayTables((const Scenario *[]){Payloads, Times, Leases, NULL});
}
