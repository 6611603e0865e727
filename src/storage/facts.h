/* The rows of saga.fact. Only a saga whose definition names labels, an amount or a currency has one. */
#pragma once

#include "pg/query.h"

typedef struct SagaFacts {
    Jsonb *labels; /* or NULL */
    bool hasAmount;
    int64 amount;
    const char *currency; /* or NULL */
} SagaFacts;

/* A saga may be among the rows once. */
extern void AddFacts(Rows *pending, const char *sagaId, const SagaFacts *facts);
extern void WriteFacts(const Rows *pending);
