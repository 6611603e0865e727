/* A saga whose database lost an hour, a scenario for each rule. Attempts then go on from 4600 above the last.
 */
#include "script.h"

#define RESTORED ", deactivate, pass 3600, activate 3600"
#define UNPAID "start" RESTORED
#define PAID "start, report payment succeeded" RESTORED
#define NOT_SHIPPED PAID ", claim shipping, report shipping absent attempt=4601"

static const Scenario CatchingUp[] = {
    {"what shipped in the lost time is not refunded",
     "restored",
     {{UNPAID ", cancel", "deferred PAYMENT_UNKNOWN; lookup payment"},
      {"claim payment, report payment succeeded attempt=4601", "applied SHIPPING_UNKNOWN; lookup shipping"},
      {"claim shipping, report shipping succeeded attempt=4601",
       "applied COMPLETED; cancel_too_late on shipping"}}},
    {"the first absent ends the search",
     "restored",
     {{UNPAID ", amend shipping payload", "refused PAYMENT_UNKNOWN; lookup payment"},
      {"claim payment, report payment absent attempt=4601", "applied PAYMENT_PENDING; execute payment"},
      {"cancel", "applied CANCELLED cancelled"}}},
    {"a step that a listing has shown is not executed, whatever its lookup says",
     "restored",
     {{"start, deactivate, report shipping succeeded, pass 3600, activate 3600, report payment succeeded"
       ", claim shipping, report shipping absent attempt=4601, claim payment.undo, report payment.undo "
       "absent attempt=4601",
       "applied NEEDS_REVIEW shipping_unknown; conflict on shipping; unexpected_success on shipping"}}},
    {"an attempt of the lost time closes no new one",
     "restored",
     {{UNPAID ", claim payment, report payment absent attempt=1", "stale PAYMENT_UNKNOWN; leased payment"}}},
    {"the clock ends nothing, and gives the lost time back",
     "order",
     {{"start, deactivate, pass 3600, sweep", "- INVENTORY_HELD; execute payment"},
      {"activate 3600, pass 599, claim payment, report payment absent attempt=4602",
       "applied PAYMENT_PENDING; execute payment"},
      {"pass 1, sweep", "- CANCELLED hold_lost"}}},
    {"a step behind a wait is asked after",
     "restored_wait",
     {{PAID, "applied SHIPPING_UNKNOWN; lookup shipping"},
      {"claim shipping, report shipping succeeded attempt=4601", "applied COMPLETED"}}},
    {"so is one behind a sleep, which an operator may have ended",
     "mended",
     {{"start, report payment succeeded, deactivate, activate 0",
       "applied SHIPPING_UNKNOWN; lookup shipping"}}},
    {"an effect that needs no call does not answer the wait before it",
     "reviewed",
     {{"start" RESTORED ", claim payment, report payment succeeded attempt=4601", "applied ACCEPTED"},
      {"report review rejected", "applied COMPENSATING review_rejected; lookup payment.undo"}}},
    {"a step that was broken may have been mended",
     "restored",
     {{"start, claim payment, report payment error attempt=1, deactivate, pass 3600, activate 3600, cancel",
       "deferred NEEDS_REVIEW payment_failed; error on payment"},
      {"resolve payment retry", "applied PAYMENT_UNKNOWN; lookup payment"}}},
    {"an operator's rejection does not end the search",
     "restored",
     {{UNPAID ", report payment reversed, resolve payment rejected",
       "applied SHIPPING_UNKNOWN; lookup shipping"}}},
    {"behind a failure, a step that has no lookup goes to a person",
     "tour",
     {{"start, report flight succeeded" RESTORED ", report flight reversed, resolve flight rejected",
       "applied NEEDS_REVIEW hotel_unknown; outcome_unknown on hotel"}}},
    {"the answer to a question leaves a conflict open",
     "restored_wait",
     {{"start, report payment succeeded, report shipping reversed" RESTORED ", resolve shipping succeeded",
       "applied NEEDS_REVIEW shipping_unknown; conflict on shipping"}}},
    {"a lost hold does not hide a case",
     "restored_wait",
     {{PAID ", pass 600, report approval succeeded, report shipping reversed",
       "conflict NEEDS_REVIEW shipping_reversed; hold_lost on inventory; conflict on shipping"}}},
    {"a second card of the lost time goes to a person",
     "cards",
     {{"start, claim payment, report payment rejected attempt=1, deactivate, report payment succeeded key=1",
       "conflict NEEDS_REVIEW payment_unknown; conflict on payment"}}},
    {"a rejected try of the lost time is closed",
     "cards",
     {{UNPAID ", claim payment, report payment rejected attempt=4601, pass 300, sweep",
       "- COMPENSATING payment_rejected; lookup payment.undo"}}},
    {0}};

static const Scenario Undos[] = {
    {"what was refunded does not ship",
     "restored",
     {{NOT_SHIPPED, "applied SHIPPING_PENDING; lookup payment.undo"},
      {"claim payment.undo, report payment.undo succeeded attempt=4601",
       "conflict NEEDS_REVIEW payment_reversed; conflict on payment"},
      {"resolve payment succeeded", "invalid NEEDS_REVIEW payment_reversed; conflict on payment"}}},
    {"what was not, does",
     "restored",
     {{NOT_SHIPPED ", claim payment.undo, report payment.undo absent attempt=4601",
       "applied SHIPPING_PENDING; execute shipping"}}},
    {"a function with a payload waits for the check too",
     "cards",
     {{"start, answer shipping broken, report payment succeeded" RESTORED
       ", answer shipping done, resolve shipping retry",
       "applied ACCEPTED; lookup payment.undo"}}},
    {"even in a database that is still inactive",
     "cards",
     {{"start, deactivate, report payment succeeded", "applied ACCEPTED; lookup payment.undo"}}},
    {"a saga without a pivot checks before it completes",
     "booking",
     {{"start" RESTORED ", report room succeeded", "applied ACCEPTED; lookup room.undo"},
      {"claim room.undo, report room.undo absent attempt=4601", "applied COMPLETED"}}},
    {0}};

int main(void)
{
    return PlayTables((const Scenario *[]){CatchingUp, Undos, NULL});
}
