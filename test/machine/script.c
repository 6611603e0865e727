#include "script.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plans.h"
#include "tap.h"

#define TEXT_SIZE 1024

typedef struct Stage {
    const SagaPlan *plan;
    Saga saga;
    Step steps[MAX_STEPS];
    Answer answers[MAX_STEPS][2];
    Micros pathTimes[MAX_STEPS]; /* from now */
    Micros now;
    bool isInactive;
    int failedItems; /* of a saga step's one */
    const char *disposition;
    char lease[LABEL_SIZE];
} Stage;

static void Require(bool holds, const char *what, const char *word)
{
    if (holds)
        return;
    printf("Bail out! %s: %s\n", what, word);
    exit(2);
}

static const char *NextWord(char **rest)
{
    const char *word = strsep(rest, " =");

    return word != NULL ? word : "";
}

static long NextNumber(char **rest)
{
    return strtol(NextWord(rest), NULL, 10);
}

static int Choose(const char *word, const char *const *names, int count)
{
    int choice = 0;

    while (choice < count && (names[choice] == NULL || strcmp(names[choice], word) != 0))
        choice++;
    Require(choice < count, "unknown word", word);
    return choice;
}

static void ReadCommand(const Stage *stage, char **rest, Event *event)
{
    const char *word = NextWord(rest);
    size_t length = strcspn(word, ".");

    event->undo = word[length] == '.';
    event->step = NO_STEP;
    for (int step = 0; step < stage->plan->stepCount; step++) {
        const char *name = stage->plan->steps[step].name;

        if (strlen(name) == length && strncmp(name, word, length) == 0)
            event->step = step;
    }
    Require(event->step != NO_STEP || strcmp(word, "*") == 0, "unknown command", word);
}

static void ReadOption(char **rest, Event *event)
{
    const char *word = NextWord(rest);

    if (strcmp(word, "attempt") == 0) {
        event->attempt = NextNumber(rest);
    } else if (strcmp(word, "key") == 0) {
        long key = NextNumber(rest);

        event->key = key < 0 ? KEY_FOREIGN : (int32_t)key + 1;
    } else if (strcmp(word, "after") == 0) {
        event->hasRetryAfter = true;
        event->retryAfter = NextNumber(rest) * SECOND;
    } else if (strcmp(word, "version") == 0) {
        event->checksVersion = true;
        event->expectedVersion = NextNumber(rest);
    } else if (strcmp(word, "result") == 0) {
        event->hasResult = true;
    } else if (strcmp(word, "unseen") == 0) {
        event->hasEventId = true;
    } else {
        Require(strcmp(word, "seen") == 0, "unknown option", word);
        event->hasEventId = event->seenBefore = true;
    }
}

static bool Decide(Stage *stage, Event event)
{
    Decision decision;

    event.now = stage->now;
    event.isInactive = stage->isInactive;
    MachineDecide(stage->plan, &stage->saga, &event, &decision);
    if (event.kind != EVENT_ANSWER && event.kind != EVENT_TIMER)
        stage->disposition = DispositionNames[decision.disposition];
    if (decision.leaseEnd != 0) {
        (void)snprintf(stage->lease, LABEL_SIZE, "for %d", (int)((decision.leaseEnd - stage->now) / SECOND));
        stage->disposition = stage->lease;
    }
    return decision.entry != NULL;
}

static void Proceed(Stage *stage, bool isSweep)
{
    Action action;

    for (;;) {
        if (isSweep && Decide(stage, (Event){.kind = EVENT_TIMER}))
            continue;
        if (!MachineNextAction(stage->plan, &stage->saga, stage->now, &action))
            return;
        Decide(stage, (Event){.kind = EVENT_ANSWER,
                              .step = action.step,
                              .undo = action.undo,
                              .action = action.kind,
                              .answer = stage->answers[action.step][action.undo],
                              .until = stage->now + stage->pathTimes[action.step],
                              .itemCount = 1,
                              .count = action.kind == ACTION_COLLECT ? stage->failedItems : 1});
    }
}

static bool IsOffered(const Stage *stage, int step, bool undo, Offer *offer)
{
    return MachineOffer(stage->plan, &stage->saga, step, undo, offer) && MachineMayClaim(offer, stage->now);
}

static void Claim(Stage *stage, int step, bool undo)
{
    Offer offer;

    stage->disposition = "unclaimed";
    if (!IsOffered(stage, step, undo, &offer) || offer.dueAt > stage->now)
        return;
    MachineNoteClaim(stage->plan, &stage->saga, step, undo, stage->now, MachineLeaseEnd(&offer, stage->now));
    stage->disposition = "claimed";
}

/* Every order meets a saga that has been stored and read back. */
static void Reload(Stage *stage)
{
    static uint8_t bytes[sizeof stage->steps * 3];
    size_t size = MachinePack(&stage->saga, stage->plan->stepCount, bytes);

    memset(stage->steps, 0, sizeof stage->steps);
    Require(MachineUnpack(&stage->saga, stage->plan->stepCount, bytes, size), "unreadable", "saga");
}

static void SendEvent(Stage *stage, const char *verb, char *rest)
{
    static const char *const verbs[] = {
        "start", "report", "cancel", "resolve", "assign", [EVENT_EXTEND] = "extend", "activate"};
    Event event = {.kind = Choose(verb, verbs, EVENT_ACTIVATE + 1)};

    if (event.kind == EVENT_ACTIVATE) {
        event.lostSince = stage->now - NextNumber(&rest) * SECOND;
        stage->isInactive = false;
    }
    if (event.kind == EVENT_REPORT || event.kind == EVENT_RESOLVE || event.kind == EVENT_EXTEND)
        ReadCommand(stage, &rest, &event);
    if (event.kind == EVENT_REPORT)
        event.outcome = Choose(NextWord(&rest), OutcomeNames, OUTCOMES);
    if (event.kind == EVENT_RESOLVE)
        event.resolution = Choose(NextWord(&rest), ResolutionNames, RESOLUTIONS);
    if (event.kind == EVENT_EXTEND)
        event.until = stage->now + NextNumber(&rest) * SECOND;
    while (rest != NULL)
        ReadOption(&rest, &event);
    if (Decide(stage, event))
        Proceed(stage, false);
}

static void ReadChange(const Stage *stage, char **rest, Revision *revision, StepChange *changes)
{
    static const char *const words[] = {"payload", "condition", "target", "short",
                                        "until",   "deadline",  "nothing"};
    Event about;

    ReadCommand(stage, rest, &about);

    const char *word = words[Choose(NextWord(rest), words, sizeof words / sizeof *words)];
    StepChange *change = &changes[about.step == NO_STEP ? 0 : about.step];

    change->payload |= strcmp(word, "payload") == 0;
    change->condition |= strcmp(word, "condition") == 0;
    change->target |= strcmp(word, "target") == 0;
    change->isShort |= strcmp(word, "short") == 0;
    revision->isSame |= strcmp(word, "nothing") == 0;
    if (strcmp(word, "until") == 0 || strcmp(word, "deadline") == 0)
        *(about.step == NO_STEP ? &revision->deadline : &change->until) =
            stage->now + NextNumber(rest) * SECOND;
}

static void Revise(Stage *stage, EventKind kind, char *rest)
{
    const SagaPlan *plan = kind == EVENT_MIGRATE ? FindPlan(NextWord(&rest)) : stage->plan;
    StepChange changes[MAX_STEPS] = {0};
    Revision revision = {.steps = changes, .earlierPlan = stage->plan};

    Require(plan != NULL, "unknown plan", "after migrate");
    while (rest != NULL)
        ReadChange(stage, &rest, &revision, changes);
    stage->plan = plan;
    if (Decide(stage, (Event){.kind = kind, .revision = &revision}))
        Proceed(stage, false);
    else
        stage->plan = revision.earlierPlan;
}

static void HearNews(Stage *stage, char *rest)
{
    static const char *const standings[] = {"working", "standing_by", "succeeded", "failed", "late"};
    News news = {0};
    Event event = {.kind = EVENT_NEWS, .news = &news};

    ReadCommand(stage, &rest, &event);
    news.from = Choose(NextWord(&rest), standings, STANDING_LATE + 1);
    news.to = Choose(NextWord(&rest), standings, STANDING_LATE + 1);
    news.isFirstFailure = news.to == STANDING_FAILED;
    stage->failedItems = news.isFirstFailure;
    Decide(stage, event);
    Proceed(stage, false);
}

/* It starts the saga if that has not begun. */
static void Direct(Stage *stage, char *rest)
{
    static const char *const kinds[] = {"go_on", "pause", "cancel", "complete"};
    ChildStart start = {.parent = {.exists = true, .mayTurnBack = stage->plan->pivot == NO_STEP}};
    Directive *directive = &start.parent.directive;

    directive->kind = Choose(NextWord(&rest), kinds, DIRECTIVE_COMPLETE + 1);
    directive->limit = rest != NULL ? stage->now + NextNumber(&rest) * SECOND : 0;
    Decide(stage, (Event){.kind = stage->saga.version == 0 ? EVENT_START : EVENT_DIRECTIVE,
                          .childStart = &start,
                          .directive = directive});
    Proceed(stage, false);
}

static void Obey(Stage *stage, char *rest)
{
    static const char *const answers[] = {"done", "refused", "failed", "broken", "postponed"};
    const char *verb = NextWord(&rest);
    Event about;

    Reload(stage);
    stage->disposition = "-";
    if (strcmp(verb, "pass") == 0) {
        stage->now += NextNumber(&rest) * SECOND;
    } else if (strcmp(verb, "sweep") == 0) {
        Proceed(stage, true);
    } else if (strcmp(verb, "halt") == 0) {
        MachineHalt(&stage->saga, &(Decision){0});
    } else if (strcmp(verb, "claim") == 0) {
        ReadCommand(stage, &rest, &about);
        Claim(stage, about.step, about.undo);
    } else if (strcmp(verb, "answer") == 0) {
        ReadCommand(stage, &rest, &about);
        stage->answers[about.step][about.undo] = Choose(NextWord(&rest), answers, ANSWER_POSTPONED + 1);
    } else if (strcmp(verb, "time") == 0) {
        ReadCommand(stage, &rest, &about);
        stage->pathTimes[about.step] = NextNumber(&rest) * SECOND;
    } else if (strcmp(verb, "news") == 0) {
        HearNews(stage, rest);
    } else if (strcmp(verb, "direct") == 0) {
        Direct(stage, rest);
    } else if (strcmp(verb, "deactivate") == 0) {
        stage->isInactive = true;
    } else if (strcmp(verb, "amend") == 0 || strcmp(verb, "migrate") == 0) {
        Revise(stage, verb[0] == 'a' ? EVENT_AMEND : EVENT_MIGRATE, rest);
    } else {
        SendEvent(stage, verb, rest);
    }
}

static void WriteCommand(FILE *text, const Stage *stage, int step, bool undo)
{
    const Command *command = CommandOf(&stage->saga, step, undo);
    Offer offer = {0};

    if (!command->lease.isHeld && !IsOffered(stage, step, undo, &offer))
        return;

    const char *mode = offer.isLookup ? "lookup" : "execute";

    (void)fprintf(text, "; %s %s%s", command->lease.isHeld ? "leased" : mode, stage->plan->steps[step].name,
                  undo ? ".undo" : "");
    if (command->keys.current > 0)
        (void)fprintf(text, " key=%d", command->keys.current);
    if (undo && stage->saga.steps[step].forward.keys.payloadSince > 0)
        (void)fprintf(text, " payload=%d", MachinePayloadKey(&stage->saga, step, true));
    if (offer.mayRetry)
        (void)fprintf(text, " may_retry");
    if (offer.dueAt > stage->now)
        (void)fprintf(text, " in %d", (int)((offer.dueAt - stage->now) / SECOND));
}

static void Describe(const Stage *stage, char *buffer)
{
    FILE *text = fmemopen(buffer, TEXT_SIZE, "w");
    char label[LABEL_SIZE];

    (void)fprintf(text, "%s %s", stage->disposition, MachineState(stage->plan, &stage->saga, label));
    if (MachineReason(stage->plan, &stage->saga, label) != NULL)
        (void)fprintf(text, " %s", MachineReason(stage->plan, &stage->saga, label));
    for (int index = 0; index < 2 * stage->plan->stepCount; index++)
        WriteCommand(text, stage, index / 2, index % 2);
    for (int index = 0; index < 2 * stage->plan->stepCount; index++) {
        for (int kind = 0; kind < CASE_KINDS; kind++) {
            if (CommandOf(&stage->saga, index / 2, index % 2)->cases & (1U << kind))
                (void)fprintf(text, "; %s on %s%s", CaseKindNames[kind], stage->plan->steps[index / 2].name,
                              index % 2 ? ".undo" : "");
        }
    }
    (void)fclose(text);
}

static bool Play(const Scenario *scenario)
{
    static Stage stage;
    char text[TEXT_SIZE];

    stage = (Stage){.plan = FindPlan(scenario->plan), .saga = {.steps = stage.steps}, .now = 9000 * DAY};
    Require(stage.plan != NULL, "unknown plan", scenario->plan);

    for (const Line *line = scenario->lines; line < scenario->lines + MAX_LINES && line->orders; line++) {
        char *rest = text;

        (void)snprintf(text, sizeof text, "%s", line->orders);
        while (rest != NULL) {
            char *order = strsep(&rest, ",");

            Obey(&stage, order + strspn(order, " "));
        }
        Describe(&stage, text);
        if (strcmp(text, line->expected) != 0) {
            printf("#    after: %s\n#      got: %s\n# expected: %s\n", line->orders, text, line->expected);
            return false;
        }
    }
    return true;
}

int PlayTables(const Scenario *const *tables)
{
    for (; *tables != NULL; tables++) {
        for (const Scenario *scenario = *tables; scenario->name != NULL; scenario++)
            Tap(Play(scenario), "%s", scenario->name);
    }
    return TapDone();
}
