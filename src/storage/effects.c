#include "storage/effects.h"

#include "machine/words.h"
#include "pg/engine.h"
#include "pg/problem.h"
#include "pg/query.h"

static EffectRecord ReadEffectRecord(QueryResult row, int column)
{
    const char *outcome = ResultText(row, 0, column + 3);

    return (EffectRecord){.key = ResultText(row, 0, column),
                          .attempt = ResultBigint(row, 0, column + 1),
                          .isRunning = ResultBool(row, 0, column + 2),
                          .outcome = outcome == NULL ? OUTCOME_NONE
                                                     : ChoiceOf("outcome", outcome, OutcomeNames, OUTCOMES),
                          .result = ResultJsonb(row, 0, column + 4)};
}

Effect LockEffect(const char *effectId, const char *sagaId)
{
    QueryResult row = UPSERT("INSERT INTO saga.effect (effect_id, saga_id, updated_at) VALUES ($1, $2, $3)",
                             "(effect_id) DO UPDATE SET updated_at = $3",
                             "RETURNING idempotency_key, attempt, is_running, outcome, result, "
                             "undo_key, undo_attempt, undo_is_running, undo_outcome, undo_result",
                             TextValue(effectId), TextValue(sagaId), TimeValue(EngineNow()));

    return (Effect){.forward = ReadEffectRecord(row, 0), .undo = ReadEffectRecord(row, 5)};
}

void StoreEffectRecord(const char *effectId, const Effect *effect, bool undo)
{
    static KeptQuery storeForward = {
        .sql = "UPDATE saga.effect SET (idempotency_key, attempt, is_running, outcome, result)"
               " = ($2, $3, $4, $5, $6) WHERE effect_id = $1"};
    static KeptQuery storeUndo = {
        .sql = "UPDATE saga.effect SET (undo_key, undo_attempt, undo_is_running, undo_outcome, undo_result)"
               " = ($2, $3, $4, $5, $6) WHERE effect_id = $1"};
    const EffectRecord *record = undo ? &effect->undo : &effect->forward;

    RUN(undo ? &storeUndo : &storeForward, TextValue(effectId), TextValue(record->key),
        BigintValue(record->attempt), BoolValue(record->isRunning),
        TextValue(record->outcome == OUTCOME_NONE ? NULL : OutcomeNames[record->outcome]),
        JsonbDatumValue(record->result));
}
