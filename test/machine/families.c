/* Parents and children, a scenario for each rule. A scenario plays one side, and the explorer both. */
#include "script.h"

#define STANDING_BY "direct go_on, report room succeeded"
#define BOOKED "start, news rooms working standing_by"

static const Scenario Children[] = {
    {"a child stands by until its parent decides",
     "booking",
     {{STANDING_BY, "applied AWAITING_PARENT"},
      {"pass 9000, sweep, cancel", "too_late AWAITING_PARENT"},
      {"direct complete", "applied COMPLETED"}}},
    {"it runs its own undos",
     "booking",
     {{STANDING_BY ", direct cancel", "applied COMPENSATING cancelled; execute room.undo"}}},
    {"its parent's pause and limit stop its claims",
     "booking",
     {{"direct pause", "applied ACCEPTED"},
      {"direct go_on 100", "applied ACCEPTED; execute room"},
      {"pass 100", "- ACCEPTED"}}},
    {"the limit stops a function's tries",
     "voucher",
     {{"answer code failed, direct go_on 100, answer code done, pass 100, sweep", "- CODE_PENDING"},
      {"direct go_on", "applied AWAITING_PARENT"}}},
    {"a pivot in doubt outlasts the cancel of its parent",
     "parcel",
     {{"direct go_on, claim label, direct cancel", "applied ACCEPTED; leased label"},
      {"report label succeeded attempt=1", "applied COMPLETED; cancel_too_late on label"}}},
    {"one that is to complete cannot be cancelled while it checks its undos",
     "booking",
     {{STANDING_BY ", deactivate, direct complete, cancel", "too_late ACCEPTED; lookup room.undo"}}},
    {0}};

static const Scenario Parents[] = {
    {"a conflict in a child that stood by stops the later steps",
     "stay",
     {{BOOKED, "applied ACCEPTED; execute ticket"},
      {"news rooms standing_by working", "applied ACCEPTED"},
      {"news rooms working standing_by", "applied ACCEPTED; execute ticket"}}},
    {"earlier undos wait for the children",
     "stay",
     {{BOOKED ", cancel", "applied COMPENSATING cancelled"},
      {"news rooms standing_by failed", "applied CANCELLED cancelled"}}},
    {"as the pivot, children defer a cancel",
     "paid_carriers",
     {{"start, report payment succeeded, cancel", "deferred ACCEPTED"},
      {"news parcels working failed", "applied COMPENSATING cancelled; execute payment.undo"},
      {"news parcels failed late", "conflict NEEDS_REVIEW cancelled; conflict on parcels"}}},
    {"the deadline binds an earlier step while they work",
     "paid_carriers",
     {{"start, report payment succeeded, report payment reversed, resolve payment retry",
       "applied ACCEPTED; execute payment key=1"},
      {"pass 1800", "- ACCEPTED"}}},
    {"children that a conflict has paused are not under way",
     "stay",
     {{"start, report ticket reversed", "conflict NEEDS_REVIEW ticket_unknown; conflict on ticket"}}},
    {"after a restore it waits until they have been activated too",
     "rooms_all",
     {{"answer ticket failed, start, news rooms working standing_by, answer ticket done, deactivate, pass 1, "
       "activate 0",
       "applied TICKET_PENDING"},
      {"sweep", "- COMPLETED"}}},
    {0}};

int main(void)
{
    return PlayTables((const Scenario *[]){Children, Parents, NULL});
}
