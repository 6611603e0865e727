/* The transaction that runs one command in a participant's database, as a pure state machine. */
#pragma once

#include "core/command.h"

/* The statement to send next. */
enum stage {
    STAGE_BEGIN,
    STAGE_SET_LIMITS,
    STAGE_EFFECT_BEGIN,
    STAGE_SAVEPOINT,
    STAGE_CALL, /* the participant's function, then saga_effect_end() */
    STAGE_REWIND,
    STAGE_STORE_REJECTION,
    STAGE_COMMIT,
    STAGE_ROLLBACK,
    STAGE_DONE,
};

/* What came of a statement. */
struct statement_answer {
    const char *error;    /* NULL on success */
    const char *sqlstate; /* "" when the connection failed */
    bool sent;
    bool run;            /* saga_effect_begin()'s columns. After the limits: it has a place */
    const char *outcome; /* may be NULL */
    const char *result;  /* JSON text or NULL; also the function's value */
};

/* Starts zeroed but for the first three fields. From STAGE_DONE, the last four are what to report. */
struct transaction {
    bool lookup;
    bool has_function;
    bool undo;
    enum stage stage;
    int reruns;
    bool rerun_wanted;
    enum outcome outcome;
    json_t *result;
    int64_t retry_after_ms;
    bool server_down;
};

void transaction_advance(struct transaction *transaction, const struct statement_answer *answer);

/* Whether it is `name` or `schema.name` in SQL's syntax, and so fit to be put in a statement. */
bool function_name_valid(const char *name);
