/* What a participant has answered for each effect. */
#pragma once

#include "postgres.h"

#include "utils/jsonb.h"

#include "machine/saga.h"

/* What is on record of the effect, or of its undo, under the latest key that was begun. */
typedef struct EffectRecord {
    const char *key;
    int64 attempt;
    bool isRunning; /* begun and not ended */
    Outcome outcome;
    Jsonb *result;
} EffectRecord;

typedef struct Effect {
    EffectRecord forward;
    EffectRecord undo;
} Effect;

/* Adds its row if there is none. The saga's id may be NULL. */
extern Effect LockEffect(const char *effectId, const char *sagaId);
extern void StoreEffectRecord(const char *effectId, const Effect *effect, bool undo);
