/* saga_await. */
#pragma once

#include "postgres.h"

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

typedef struct Await {
    const char *sagaId;
    int64 maxWait;
    List *states;
    const char *locale;
} Await;

/* Inside the engine. Returns what saga_explain says when the wait is over. */
extern Jsonb *AwaitSaga(const Await *await);
