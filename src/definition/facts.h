/* A saga's labels, amount and currency, which its definition takes from the input. */
#pragma once

#include "definition/path.h"
#include "storage/facts.h"

typedef enum FactKind {
    FACT_LABEL,
    FACT_AMOUNT,
    FACT_CURRENCY
} FactKind;

typedef struct Fact {
    FactKind kind;
    const char *name;
    const SagaPath *path; /* or NULL */
    JsonbValue *constant;
} Fact;

/* Both return NULL, or a phrase that says what is wrong. A null leaves its fact out. */
extern const char *CheckFact(const Fact *fact, const JsonbValue *value);
extern const char *EvaluateFacts(const List *facts, Jsonb *document, SagaFacts *values);
