/* Moving a saga between the plans "draft" and "mended", a scenario for each rule. */
#include "script.h"

#define PAID "start, claim payment, report payment succeeded attempt=1"
#define DECLINED "start, claim payment, report payment rejected attempt=1"

static const Scenario Moves[] = {
    {"the saga's own version is a duplicate",
     "draft",
     {{"start, migrate draft * nothing", "duplicate ACCEPTED; execute payment may_retry"}}},
    {"a touched step keeps its key, and gains a lookup",
     "draft",
     {{"start, claim payment, report payment unknown attempt=1, migrate mended payment payload",
       "applied PAYMENT_UNKNOWN; lookup payment in 1"},
      {"migrate draft", "refused PAYMENT_UNKNOWN; lookup payment in 1"}}},
    {"a touched step keeps its queue",
     "draft",
     {{"start, claim payment, migrate mended payment target", "refused ACCEPTED; leased payment"}}},
    {"an untouched step that was handed out gets a new key",
     "draft",
     {{"start, claim payment, report payment retry attempt=1, migrate mended payment target",
       "applied ACCEPTED; execute payment key=1"}}},
    {"later steps come from the new version, and a sleep does not begin again",
     "draft",
     {{PAID ", pass 50, migrate mended, pass 69, sweep", "- ACCEPTED"},
      {"answer fraud broken, pass 1, sweep", "- NEEDS_REVIEW fraud_failed; error on fraud"}}},
    {"a step that was handed out keeps its place",
     "draft",
     {{PAID ", pass 60, sweep, claim shipping, report shipping retry attempt=1, migrate mended",
       "refused SHIPPING_PENDING; execute shipping in 1"}}},
    {"an error that the move cures closes",
     "draft",
     {{PAID ", answer shipping broken, pass 60, sweep", "- NEEDS_REVIEW shipping_failed; error on shipping"},
      {"answer shipping done, migrate mended", "applied ACCEPTED; execute shipping"}}},
    {"one that it does not cure comes back",
     "draft",
     {{"answer payment broken, start, migrate mended",
       "applied NEEDS_REVIEW payment_failed; error on payment"}}},
    {"a finished saga stays", "draft", {{"start, cancel, migrate mended", "too_late CANCELLED cancelled"}}},
    {"a try that was sent under on_reject is closed under any version",
     "draft",
     {{"start, claim payment, migrate mended, report payment rejected attempt=1",
       "applied COMPENSATING payment_rejected; execute payment.undo"}}},
    {"a rejected step fails under a version without on_reject",
     "draft",
     {{DECLINED ", migrate mended", "applied COMPENSATING payment_rejected; execute payment.undo"}}},
    {"a try that is open cannot lose its undo",
     "draft",
     {{DECLINED ", migrate final", "refused PAYMENT_REJECTED"}}},
    {0}};

int main(void)
{
    return PlayTables((const Scenario *[]){Moves, NULL});
}
