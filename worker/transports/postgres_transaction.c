#include "postgres_transaction.h"

#include "core/pg.h"

#define SQLSTATE_REJECTED "SG011" /* saga_reject() */
#define MAX_RERUNS 3

#define IDENTIFIER "([A-Za-z_\\x80-\\xff][A-Za-z0-9_$\\x80-\\xff]*|\"([^\"]|\"\")+\")"

bool function_name_valid(const char *name)
{
    return g_regex_match_simple("^" IDENTIFIER "(\\." IDENTIFIER ")?\\z", name, G_REGEX_RAW, 0);
}

static void conclude(struct transaction *transaction, enum outcome outcome, json_t *result, enum stage next)
{
    json_decref(transaction->result);
    transaction->outcome = outcome;
    transaction->result = result;
    transaction->stage = next;
}

static json_t *parsed_result(const struct statement_answer *answer)
{
    return answer->result ? json_from_bytes(answer->result, -1) : NULL;
}

static bool connection_lost(const struct statement_answer *answer)
{
    return !*answer->sqlstate;
}

/* A server that refuses a COMMIT has rolled back. These codes come from a proxy that lost track of it. */
static bool commit_may_have_happened(const struct statement_answer *answer)
{
    return answer->sent && (connection_lost(answer) || after_prefix(answer->sqlstate, "08") ||
                            text_equal(answer->sqlstate, "40003"));
}

static void fail(struct transaction *transaction, const struct statement_answer *answer)
{
    bool in_doubt = transaction->stage == STAGE_COMMIT && commit_may_have_happened(answer);
    bool read_only = text_equal(answer->sqlstate, READ_ONLY) && transaction->stage == STAGE_EFFECT_BEGIN;
    json_t *result = error_result("%s", answer->error);

    /* Later failures cost an attempt, since the command itself may be their cause. */
    if (transaction->stage <= STAGE_SET_LIMITS || read_only) {
        transaction->server_down = true;
        transaction->retry_after_ms = FREE_RETRY_MS;
    }
    if (!connection_lost(answer))
        json_object_set_new(result, "sqlstate", json_string(answer->sqlstate));
    transaction->rerun_wanted = pg_should_retry(answer) && transaction->reruns < MAX_RERUNS;
    conclude(transaction, in_doubt && !transaction->lookup ? OUTCOME_UNKNOWN : OUTCOME_RETRY, result,
             connection_lost(answer) ? STAGE_DONE : STAGE_ROLLBACK);
}

static void after_effect_begin(struct transaction *transaction, const struct statement_answer *answer)
{
    enum outcome stored;

    /* An answer is given only after the commit, which may carry an undo's tombstone. */
    if (!answer->run && outcome_parse(answer->outcome, &stored))
        conclude(transaction, stored, parsed_result(answer), STAGE_COMMIT);
    else if (!answer->run)
        conclude(transaction, OUTCOME_RETRY, error_result("saga_effect_begin gave no outcome"),
                 STAGE_ROLLBACK);
    else if (!transaction->has_function)
        conclude(transaction, OUTCOME_ERROR, error_result("the queue names no function for this action"),
                 STAGE_ROLLBACK);
    else
        transaction->stage = STAGE_SAVEPOINT;
}

/* As a function that was written for HTTP would say it. */
static bool is_yes(const json_t *value)
{
    return json_is_true(value) || !strcasecmp(json_string_value(value) ?: "", "true");
}

/* A function may pass on what one of the hold functions said. */
static bool names_success(const char *outcome, bool undo)
{
    return !strcasecmp(outcome, "succeeded") ||
           (undo ? !strcasecmp(outcome, "released")
                 : !strcasecmp(outcome, "held") || !strcasecmp(outcome, "confirmed"));
}

/* As a function that was written for HTTP would say it. An outcome that we do not know is no success. */
static bool reads_as_refusal(json_t *result, bool undo)
{
    const char *key;
    json_t *value;

    if (json_is_text(result)) {
        g_autofree char *word = g_ascii_strdown(json_string_value(result), -1);
        json_auto_t *encoded = json_from_bytes(json_string_value(result), -1);
        enum outcome outcome;

        return outcome_parse(word, &outcome) ? outcome != OUTCOME_SUCCEEDED : reads_as_refusal(encoded, undo);
    }
    json_object_foreach (result, key, value) {
        if ((strcasecmp(key, "success") == 0 || strcasecmp(key, "ok") == 0) && !is_yes(value))
            return true;
        if (strcasecmp(key, "outcome") == 0 && !names_success(json_string_value(value) ?: "", undo))
            return true;
    }
    return json_is_false(result);
}

static void after_call(struct transaction *transaction, const struct statement_answer *answer)
{
    conclude(transaction, OUTCOME_SUCCEEDED, parsed_result(answer), STAGE_COMMIT);
    if (reads_as_refusal(transaction->result, transaction->undo))
        conclude(transaction, OUTCOME_ERROR,
                 error_result("the function's result reads as a refusal, so it was rolled back; to refuse, "
                              "call saga_reject()"),
                 STAGE_ROLLBACK);
}

void transaction_advance(struct transaction *transaction, const struct statement_answer *answer)
{
    if (transaction->stage == STAGE_ROLLBACK) {
        transaction->stage = transaction->rerun_wanted && !answer->error ? STAGE_BEGIN : STAGE_DONE;
        transaction->reruns += transaction->stage == STAGE_BEGIN;
        transaction->rerun_wanted = false;
    } else if (transaction->stage == STAGE_CALL && text_equal(answer->sqlstate, SQLSTATE_REJECTED)) {
        conclude(transaction, OUTCOME_REJECTED, error_result("%s", answer->error), STAGE_REWIND);
    } else if (answer->error) {
        fail(transaction, answer);
    } else if (transaction->stage == STAGE_SET_LIMITS && !answer->run) {
        fail(transaction, &(struct statement_answer){.error = PG_STILL_RUNNING, .sqlstate = LOCK_TIMED_OUT});
    } else if (transaction->stage == STAGE_EFFECT_BEGIN) {
        after_effect_begin(transaction, answer);
    } else if (transaction->stage == STAGE_CALL) {
        after_call(transaction, answer);
    } else if (transaction->stage == STAGE_COMMIT) {
        transaction->stage = STAGE_DONE;
    } else {
        transaction->stage++;
    }
}
