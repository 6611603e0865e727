/* The participant's side of a command, inside the engine. */
#pragma once

#include "postgres.h"

#include "utils/timestamp.h"

#include "storage/effects.h"

typedef struct EffectCommand {
    const char *effectId;
    const char *sagaId; /* or NULL */
    const char *key;
    int64 attempt; /* 0 if not named */
    bool undo;
    bool isLookup;
    TimestampTz expiresAt;
} EffectCommand;

/* OUTCOME_NONE says to run the command. */
typedef struct Reply {
    Outcome outcome;
    Jsonb *result;
} Reply;

extern Reply BeginEffect(const EffectCommand *command);
extern void EndEffect(const EffectCommand *command, Outcome outcome, Jsonb *result);
