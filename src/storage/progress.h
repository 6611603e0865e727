/* What saga_await looks at. None of it takes a row lock. */
#pragma once

#include "pg/query.h"

typedef struct Progress {
    int64 version; /* 0 if there is no such saga */
    char *rootId;  /* of its family; NULL unless it has children */
} Progress;

extern Progress FindProgress(const char *sagaId);

/* The version that last gave the saga another try: an amendment, a migration or a retry. Or 0. */
extern int64 FindLatestRenewal(const char *sagaId);

/* A step's own "state" counts whenever it was reached, and any other only from that version on. */
extern bool HasReachedState(const char *sagaId, const List *states, int64 since);

extern Jsonb *ReadExplanation(const char *sagaId, const char *locale); /* raises if there is no such saga */

/* Whether this transaction has written or locked a row that a saga needs in order to move. */
extern bool TransactionHoldsSagaRows(void);
