/* Reports about a key that the provider had refused, after the step was issued again under another. */
#include "transition.h"

typedef struct EarlierKey {
    int32_t key; /* 1 + its number; an attempt is taken to be of the last one */
    bool wasReversed;
    bool mayBeReversed; /* only the latest reversal is remembered, so one before it may have been too */
} EarlierKey;

static EarlierKey ReadKey(const Event *event, const Keys *keys)
{
    if (event->key != KEY_UNNAMED)
        return (EarlierKey){.key = event->key,
                            .wasReversed = event->key == keys->reversed,
                            .mayBeReversed = event->key < keys->reversed};
    return (EarlierKey){.key = keys->current,
                        .wasReversed = event->attempt > keys->reversedAfterAttempt &&
                                       event->attempt <= keys->reversedLastAttempt,
                        .mayBeReversed = event->attempt <= keys->reversedAfterAttempt};
}

static Disposition ReportSucceeded(Transition *transition, Command *command, EarlierKey earlier)
{
    const Event *event = transition->event;
    bool mayBeSecondEffect = KeyWasHandedOut(command) || command->hasSucceeded || IsUncertain(command);
    bool hadOtherPayload = command->keys.payloadSince >= (event->key != KEY_UNNAMED ? event->key : 1);

    if (command->keys.stray == earlier.key)
        return DISPOSITION_DUPLICATE;

    Record(transition, OutcomeNames[OUTCOME_SUCCEEDED], event->step, false);
    command->keys.stray = earlier.key;
    if (!command->hasSucceeded && !earlier.mayBeReversed) {
        ApplySuccess(transition, event->step);
        command->keys.standing = earlier.key;
    }
    if (!mayBeSecondEffect && !earlier.mayBeReversed && !hadOtherPayload)
        return DISPOSITION_APPLIED;
    OpenCase(transition, event->step, false, CASE_CONFLICT);
    return DISPOSITION_CONFLICT;
}

/* The step may rest on that key's success, or the success may still be on its way. */
static Disposition ReportTakenBack(Transition *transition, Command *command, EarlierKey earlier)
{
    Record(transition, OutcomeNames[OUTCOME_REVERSED], transition->event->step, false);
    if (command->keys.standing == earlier.key) {
        MarkReversed(command);
    } else {
        command->keys.reversed = earlier.key;
        command->keys.reversedAfterAttempt = command->keys.reversedLastAttempt = command->keys.attemptsBefore;
    }
    OpenCase(transition, transition->event->step, false, CASE_CONFLICT);
    return DISPOSITION_CONFLICT;
}

Disposition ReportUnderEarlierKey(Transition *transition)
{
    const Event *event = transition->event;
    Command *command = &transition->saga->steps[event->step].forward;
    EarlierKey earlier = ReadKey(event, &command->keys);

    if (event->undo || earlier.wasReversed)
        return DISPOSITION_STALE;
    if (event->outcome == OUTCOME_SUCCEEDED)
        return ReportSucceeded(transition, command, earlier);
    if (event->outcome == OUTCOME_REVERSED && !earlier.mayBeReversed)
        return ReportTakenBack(transition, command, earlier);
    return DISPOSITION_STALE;
}
