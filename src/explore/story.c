/* A move in words. */
#include <stdio.h>
#include <string.h>

#include "family.h"

static const char *AnswerInWords(const World *before, int answer)
{
    static const char *const words[][ANSWER_REFUSED + 1] = {
        [ACTION_PREPARE] = {"is reached", "is skipped"},
        [ACTION_CALL] = {"runs", "is rejected"},
        [ACTION_HOLD] = {"is held", "is out of stock"},
        [ACTION_REHOLD] = {"is held anew", "cannot be held anew"},
        [ACTION_CONFIRM] = {"confirms the hold", "finds the hold lost"},
        [ACTION_RELEASE] = {"gives the stock back", NULL},
        [ACTION_START_CHILDREN] = {"starts its children", NULL},
        [ACTION_COLLECT] = {"has heard from all its children", NULL},
        [ACTION_DIRECT_CHILDREN] = {"directs its children", NULL},
        [ACTION_TELL_PARENT] = {"the parent is to hear of it", NULL},
        [ACTION_CHECK_AHEAD] = {"is sure to be reached", "may be skipped"},
        [ACTION_PREPARE_AHEAD] = {"gets a payload for a lookup", NULL}};
    Action action;

    MachineNextAction(&before->model->plan, &before->saga, NOW, &action);
    if (action.kind == ACTION_PREPARE_AHEAD && answer == ANSWER_DONE && before->saga.turnedBack)
        return "gets a payload for its undo";
    if (action.kind == ACTION_CHECK_AHEAD && before->saga.turnedBack)
        return answer == ANSWER_DONE ? "might have been reached" : "is skipped";
    if (answer == ANSWER_PAST_INSTANT)
        return "is given a time that has passed";
    if (answer == ANSWER_POSTPONED)
        return "is left for a later sweep";
    if (answer == ANSWER_FAILED)
        return "raises an error";
    if (answer == ANSWER_BROKEN)
        return action.kind == ACTION_CALL ? "has lost its function" : "has a path that fails";
    return words[action.kind][answer];
}

static const char *RequestInWords(const World *before, const Message *request, const World *after)
{
    const Ledger *earlier = &before->ledgers[request->step];
    const Ledger *ledger = &after->ledgers[request->step];
    Entry entry = ledger->entries[request->key][request->undo];

    if (request->kind == MESSAGE_LOOKUP)
        return "is looked up";
    if (ledger->standing != earlier->standing)
        return "takes effect";
    if (entry == earlier->entries[request->key][request->undo])
        return "arrives again and changes nothing";
    if (entry == ENTRY_PENDING)
        return "goes pending";
    if (entry == ENTRY_REJECTED)
        return "is rejected";
    return LedgerHas(earlier, false, ENTRY_PENDING) && !LedgerHas(ledger, false, ENTRY_PENDING)
               ? "voids the pending step"
               : "finds nothing to undo";
}

static const char *const LapsesInWords[] = {
    [LAPSE_LEASE] = "outlasts its lease",     [LAPSE_EXECUTION] = "passes its expires_at",
    [LAPSE_DEADLINE] = "the deadline passes", [LAPSE_HOLD] = "expires",
    [LAPSE_REVIEW] = "outlasts review_after", [LAPSE_PENDING] = "outlasts pending_for",
    [LAPSE_DELAY] = "waits its time out",     [LAPSE_AMENDMENT] = "is not amended in time"};

static const char *const DifferencesInWords[] = {
    [DIFFERENCE_NONE] = "",
    [DIFFERENCE_PAYLOAD] = "is to get a new payload, and ",
    [DIFFERENCE_CONDITION] = "is to get another answer to its \"when\", and ",
    [DIFFERENCE_TARGET] = "is to go to another queue, and ",
    [DIFFERENCE_LATER_END] = "is to end later, and ",
    [DIFFERENCE_PAST_END] = "is to end at once, and ",
    [DIFFERENCE_LATER_DEADLINE] = "the deadline is to be later, and ",
    [DIFFERENCE_PAST_DEADLINE] = "the deadline is to pass at once, and "};

/* A line is its subject, if it has one, and up to three phrases. */
typedef struct Sentence {
    int step;
    bool undo;
    const char *phrases[3];
} Sentence;

static Sentence AboutMessage(const World *before, Move move, const World *after)
{
    const Message *message = &before->messages[move.index];
    bool isReport = message->kind == MESSAGE_REPORT;
    bool isLate = message->attempt != 0 && !IsAwaited(before, message);
    Sentence sentence = {.step = message->step, .undo = message->undo};

    if (move.kind == MOVE_BOUNCE) {
        sentence.phrases[0] = move.choice ? "cannot be sent by any worker" : "does not reach the participant";
    } else if (move.kind == MOVE_LOSE) {
        sentence.phrases[0] = isReport ? "loses its reply" : "loses its request";
    } else if (move.kind == MOVE_GIVE_UP_WAITING) {
        sentence.phrases[0] = "times out and is reported unknown";
    } else {
        sentence.phrases[0] = isReport ? "is reported " : RequestInWords(before, message, after);
        sentence.phrases[1] = OutcomeNames[message->outcome];
        if (move.kind == MOVE_ARRIVE_TWICE)
            sentence.phrases[2] = ", and a duplicate is on its way";
        else if (isLate)
            sentence.phrases[2] = ", late";
    }
    return sentence;
}

static bool TellsParent(const World *world)
{
    Action action;

    return MachineNextAction(&world->model->plan, &world->saga, NOW, &action) &&
           action.kind == ACTION_TELL_PARENT;
}

static Sentence AboutDelivery(const Delivery *delivery, const Family *family)
{
    static const char *const directives[] = {[DIRECTIVE_GO_ON] = "go on",
                                             [DIRECTIVE_PAUSE] = "pause",
                                             [DIRECTIVE_CANCEL] = "cancel",
                                             [DIRECTIVE_COMPLETE] = "complete"};
    static const char *const standings[] = {[STANDING_WORKING] = "is at work again",
                                            [STANDING_BY] = "stands by",
                                            [STANDING_SUCCEEDED] = "has completed",
                                            [STANDING_FAILED] = "is cancelled",
                                            [STANDING_LATE] = "came late"};

    if (delivery->kind == DELIVERY_NEWS)
        return (Sentence){family->cast->roles[delivery->child].step,
                          false,
                          {"hears that a child ", standings[delivery->to]}};
    if (delivery->kind == DELIVERY_DIRECTIVE)
        return (Sentence){NO_STEP, false, {"the saga is told to ", directives[delivery->directive]}};
    return (Sentence){NO_STEP, false, {"the saga starts"}};
}

static Sentence AboutMove(const World *before, Move move, const World *after)
{
    int step = move.index;

    switch ((MoveKind)move.kind) {
    case MOVE_START:
        return (Sentence){NO_STEP, false, {"the saga starts"}};
    case MOVE_ANSWER:
        return (Sentence){
            TellsParent(before) ? NO_STEP : step, move.undo, {AnswerInWords(before, move.choice)}};
    case MOVE_DELIVER:
        return AboutDelivery(before->family->deliveries, before->family);
    case MOVE_REMEMBER:
        return (Sentence){NO_STEP, false, {"a backup is taken"}};
    case MOVE_RESTORE:
        return (Sentence){NO_STEP, false, {"the backup is restored"}};
    case MOVE_ACTIVATE:
        return (Sentence){NO_STEP, false, {"the saga is activated"}};
    case MOVE_CLAIM:
        return (Sentence){step, move.undo, {move.choice ? "is claimed for a lookup" : "is sent"}};
    case MOVE_SETTLE:
        return (Sentence){step, move.undo, {move.choice == ENTRY_DONE ? "takes effect" : "is rejected"}};
    case MOVE_ACT_UNASKED:
        return (Sentence){step, false, {"takes effect without being sent"}};
    case MOVE_COMPLETE_TRY:
        return (Sentence){step, false, {"is completed by the buyer after its rejection"}};
    case MOVE_AMEND:
    case MOVE_MIGRATE:
        return (Sentence){move.choice == DIFFERENCE_NONE || move.choice >= DIFFERENCE_LATER_DEADLINE ? NO_STEP
                                                                                                     : step,
                          false,
                          {DifferencesInWords[move.choice],
                           move.kind == MOVE_AMEND ? "the amendment is " : "the migration is ",
                           DispositionNames[after->family->disposition]}};
    case MOVE_EXTEND:
        return (Sentence){step, move.undo, {"asks for a longer lease"}};
    case MOVE_REVERSE:
        return (Sentence){step, move.undo, {"is taken back by the participant"}};
    case MOVE_WEBHOOK:
        return (Sentence){step, move.undo, {"is reported ", OutcomeNames[move.choice], " from outside"}};
    case MOVE_FIND_TWICE:
        return (Sentence){step, false, {"is listed twice by its provider"}};
    case MOVE_TIME:
        return (Sentence){
            move.choice == LAPSE_DEADLINE ? NO_STEP : step, move.undo, {LapsesInWords[move.choice]}};
    case MOVE_SWEEP:
        return (Sentence){NO_STEP, false, {"the sweep records ", after->family->entry}};
    case MOVE_HALT:
        return (Sentence){NO_STEP, false, {"the sweep fails on the saga"}};
    case MOVE_CANCEL:
        return (Sentence){NO_STEP, false, {"a cancel is ", DispositionNames[after->family->disposition]}};
    case MOVE_RESOLVE:
        return (Sentence){step, move.undo, {"is resolved with ", ResolutionNames[move.choice]}};
    case MOVE_RESUME:
        return (Sentence){NO_STEP, false, {"an operator resumes the saga"}};
    default:
        return AboutMessage(before, move, after);
    }
}

static const char *OrNothing(const char *phrase)
{
    return phrase != NULL ? phrase : "";
}

static int MemberOf(const Family *before, Move move)
{
    const Delivery *delivery = before->deliveries;

    if (move.kind == MOVE_DELIVER)
        return delivery->kind == DELIVERY_NEWS ? before->cast->roles[delivery->child].parent
                                               : delivery->child;
    return move.kind == MOVE_ACTIVATE ? before->shared->nextToActivate : move.member;
}

/* As in "(parcels, item 2) (carrier, alternative 1) ". Returns its length. */
static int WriteLineage(const World *world, char line[LINE_SIZE])
{
    const Role *role = world->role;
    char item[LABEL_SIZE] = "";
    char alternative[LABEL_SIZE] = "";

    if (role->parent == NOBODY)
        return 0;

    const StepPlan *step = StepPlanOf(ParentOf(world), role->step);
    int length = WriteLineage(ParentOf(world), line);

    if (step->hasEach)
        (void)snprintf(item, sizeof item, ", item %d", role->item + 1);
    if (role->alternative > 0 || role->hasAlternative)
        (void)snprintf(alternative, sizeof alternative, ", alternative %d", role->alternative + 1);
    (void)snprintf(line + length, LINE_SIZE - length, "(%s%s%s) ", step->name, item, alternative);
    return (int)strlen(line);
}

void DescribeMove(const Family *earlier, Move move, const Family *later, char line[LINE_SIZE])
{
    const World *before = &earlier->members[MemberOf(earlier, move)];
    const World *after = &later->members[before->role->member];
    Sentence sentence = AboutMove(before, move, after);
    bool hasSubject = sentence.step != NO_STEP;
    bool hasNewStatus = after->saga.status != before->saga.status;
    int length = WriteLineage(before, line);

    (void)snprintf(line + length, LINE_SIZE - length, "%s%s%s%s%s%s%s%s",
                   hasSubject ? StepPlanOf(before, sentence.step)->name : "", sentence.undo ? ".undo" : "",
                   hasSubject ? " " : "", sentence.phrases[0], OrNothing(sentence.phrases[1]),
                   OrNothing(sentence.phrases[2]), hasNewStatus ? ": " : "",
                   hasNewStatus ? StatusNames[after->saga.status] : "");
}
