/*
 * Runs a command once, answers lookups, and lets
 * an undo bar the command that it overtook. All deliveries of one effect take
 * turns on its row, so a lookup waits for an execution that is under way.
 */
#include "participant/effects.h"

#include "machine/words.h"
#include "pg/engine.h"
#include "pg/json.h"

static bool HasKey(const EffectRecord *record, const char *key)
{
    return record->key && key && strcmp(record->key, key) == 0;
}

static Reply Because(Outcome outcome, const char *reason)
{
    JsonObject result = {0};

    JsonPutText(&result, "reason", reason);
    return (Reply){outcome, JsonFinish(&result)};
}

static bool MayStand(Outcome outcome)
{
    return outcome == OUTCOME_SUCCEEDED || outcome == OUTCOME_PENDING || outcome == OUTCOME_UNKNOWN;
}

static Reply Admit(Effect *effect, const EffectCommand *command, TimestampTz now)
{
    EffectRecord *record = command->undo ? &effect->undo : &effect->forward;
    bool isKnownKey = HasKey(record, command->key);
    bool isInDoubt = isKnownKey && record->outcome == OUTCOME_UNKNOWN;
    bool isOvertaken = !command->undo && effect->undo.key;
    bool isSuperseded = command->attempt > 0 && command->attempt < record->attempt;

    /* Someone committed between begin and end, so the work may or may not have been done. */
    if (record->isRunning)
        return Because(OUTCOME_UNKNOWN, "not_ended");
    if (isKnownKey && record->outcome != OUTCOME_NONE && !isInDoubt)
        return (Reply){record->outcome, record->result};

    /* From here on a late execution cannot belie this answer, whatever the two clocks say. */
    record->attempt = Max(record->attempt, command->attempt);

    if (isInDoubt && (command->isLookup || isOvertaken || isSuperseded || now >= command->expiresAt))
        return (Reply){OUTCOME_UNKNOWN, record->result};
    if (isOvertaken)
        return Because(OUTCOME_REJECTED, "undo_came_first");
    if (isSuperseded)
        return Because(OUTCOME_RETRY, "superseded");
    if (command->isLookup)
        return (Reply){OUTCOME_ABSENT, NULL};
    if (command->undo && effect->forward.isRunning)
        return Because(OUTCOME_RETRY, "not_ended");
    if (command->undo && !MayStand(effect->forward.outcome)) {
        *record = (EffectRecord){.key = command->key, .attempt = record->attempt, .outcome = OUTCOME_ABSENT};
        return (Reply){OUTCOME_ABSENT, NULL};
    }
    if (now >= command->expiresAt)
        return Because(OUTCOME_RETRY, "expired");

    if (!isKnownKey)
        *record = (EffectRecord){.key = command->key, .attempt = record->attempt};
    record->isRunning = true;
    return (Reply){OUTCOME_NONE, NULL};
}

Reply BeginEffect(const EffectCommand *command)
{
    Effect effect = LockEffect(command->effectId, command->sagaId);
    Reply reply = Admit(&effect, command, EngineNow());

    StoreEffectRecord(command->effectId, &effect, command->undo);
    return reply;
}

/* Whether an answer that was given may be replaced without running the command again. */
static bool MayFollow(Outcome stored, Outcome outcome)
{
    if (stored == OUTCOME_PENDING || stored == OUTCOME_UNKNOWN)
        return outcome != OUTCOME_RETRY && outcome != OUTCOME_UNKNOWN;
    return stored == OUTCOME_SUCCEEDED && outcome == OUTCOME_REVERSED;
}

/*
 * An undo that ended before the effect succeeded has not undone it. The saga sends it again under the
 * same key, and must not get the old answer. The key stays, to go on barring the effect.
 */
static void ForgetEarlyUndo(const EffectCommand *command, Effect *effect)
{
    if (effect->undo.outcome != OUTCOME_SUCCEEDED && effect->undo.outcome != OUTCOME_ABSENT)
        return;
    effect->undo.outcome = OUTCOME_NONE;
    effect->undo.result = NULL;
    StoreEffectRecord(command->effectId, effect, true);
}

void EndEffect(const EffectCommand *command, Outcome outcome, Jsonb *result)
{
    Effect effect = LockEffect(command->effectId, command->sagaId);
    EffectRecord *record = command->undo ? &effect.undo : &effect.forward;

    if (!HasKey(record, command->key) || (!record->isRunning && record->outcome == OUTCOME_NONE))
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("command with idempotency key \"%s\" was not begun", command->key),
                errhint("Call saga_effect_end() only after saga_effect_begin() has said to run."));

    if (record->isRunning || MayFollow(record->outcome, outcome)) {
        /* "retry" is no answer to keep, and it ends no doubt. */
        if (outcome != OUTCOME_RETRY) {
            record->outcome = outcome;
            record->result = result;
        }
        record->isRunning = false;
        StoreEffectRecord(command->effectId, &effect, command->undo);
        if (!command->undo && outcome == OUTCOME_SUCCEEDED)
            ForgetEarlyUndo(command, &effect);
    } else if (outcome != record->outcome) {
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("command with idempotency key \"%s\" has already ended as \"%s\"", command->key,
                       OutcomeNames[record->outcome]));
    }
}
