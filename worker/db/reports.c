#include "reports.h"

#include "common/log.h"
#include "core/metrics.h"

#define MAX_BATCH_BYTES (4L << 20)
#define SMALL_REPORT_BYTES 65536

struct submission {
    size_t unsettled;
    enum report_status fate; /* the most hopeful so far */
    char *detail;
    bool is_repeat;
    report_callback *done; /* NULL once called */
    void *arg;
};

static struct metric reports_total = {
    "saga_worker_reports_total", "Reports made to a database, by its answer.", .labels = {"disposition"}};

struct submission *submission_new(size_t copies, bool is_repeat, report_callback *done, void *arg)
{
    return NEW(struct submission, .unsettled = copies, .is_repeat = is_repeat, .done = done, .arg = arg);
}

/* Only the result is scrubbed: an id may well contain a masked value, such as a tenant's name from a header.
 */
static void set_result(struct report *report, const json_t *result)
{
    g_clear_pointer(&report->fields[FIELD_RESULT], free);
    if (!result || json_is_null(result))
        return;

    bool is_data = word_in(report->fields[FIELD_OUTCOME], "succeeded pending");
    json_t *scrubbed = json_scrubbed(result, is_data);

    if (is_data && !json_equal(result, scrubbed))
        log_event(LEVEL_WARN, "a credential was masked in a result", "saga_id", report->fields[FIELD_SAGA_ID],
                  "command", report->fields[FIELD_COMMAND]);
    report->fields[FIELD_RESULT] = json_take_text(scrubbed);
}

struct report *report_of_command(const struct command *command, enum outcome outcome, const json_t *result,
                                 int64_t retry_after_ms)
{
    struct report *report = g_new0(struct report, 1);

    report->fields[FIELD_SAGA_ID] = g_strdup(command->saga_id);
    report->fields[FIELD_COMMAND] = g_strdup(command->command);
    report->fields[FIELD_OUTCOME] = g_strdup(outcome_name(outcome));
    report->fields[FIELD_ATTEMPT] = g_strdup_printf("%lld", (long long)command->attempt);
    report->fields[FIELD_IDEMPOTENCY_KEY] = g_strdup(command->idempotency_key);
    if (retry_after_ms > 0)
        report->fields[FIELD_RETRY_AFTER] =
            g_strdup_printf("%.3f seconds", (double)MIN(retry_after_ms, LONGEST_RETRY_AFTER_MS) / 1000);
    set_result(report, result);
    return report;
}

struct report *report_of_submission(const json_t *element, struct submission *submission)
{
    static const char *const names[REPORT_FIELDS] = {[FIELD_SAGA_ID] = "saga_id",
                                                     [FIELD_COMMAND] = "command",
                                                     [FIELD_OUTCOME] = "outcome",
                                                     [FIELD_ATTEMPT] = "attempt",
                                                     [FIELD_IDEMPOTENCY_KEY] = "idempotency_key",
                                                     [FIELD_EVENT_ID] = "event_id",
                                                     [FIELD_RETRY_AFTER] = "retry_after"};
    struct report *report = NEW(struct report, .submission = submission);

    for (int i = 0; i < REPORT_FIELDS; i++) {
        const json_t *value = names[i] ? json_object_get(element, names[i]) : NULL;

        if (json_is_text(value))
            report->fields[i] = g_utf8_make_valid(json_string_value(value), json_string_length(value));
        else if (value && !json_is_null(value))
            report->fields[i] = json_to_text(value);
    }
    set_result(report, json_object_get(element, "result"));
    return report;
}

static size_t size_of(const struct report *report)
{
    size_t size = 0;

    for (int i = 0; i < REPORT_FIELDS; i++)
        size += report->fields[i] ? strlen(report->fields[i]) : 0;
    return size;
}

bool report_shorten(struct report *report, const char *refusal)
{
    /* A small report from outside is refused for what it names, as it is by every shard but one. */
    if (report->shortened || (report->submission && size_of(report) < SMALL_REPORT_BYTES))
        return false;

    json_auto_t *result = error_result("the result could not be stored: %s", refusal);

    report->shortened = true;
    set_result(report, result);
    return true;
}

void report_log(const struct report *report, const char *message, const char *disposition, const char *error)
{
    log_event(LEVEL_WARN, message, "saga_id", report->fields[FIELD_SAGA_ID], "command",
              report->fields[FIELD_COMMAND], "outcome", report->fields[FIELD_OUTCOME], "disposition",
              disposition, "error", error);
}

static void conclude(const struct report *report, enum report_status fate, const char *detail)
{
    static const char *const fate_names[] = {
        [REPORT_REFUSED] = "refused", [REPORT_UNAVAILABLE] = "unavailable", [REPORT_INVALID] = "invalid"};
    bool committed = fate == REPORT_COMMITTED;
    const char *disposition = committed ? detail : fate_names[fate];

    if (!committed && report->submission && report->submission->is_repeat)
        return;
    metric_add(&reports_total, 1, disposition, NULL);
    if (!committed || text_equal(detail, "conflict") || text_equal(detail, "unexpected"))
        report_log(report, "report was not applied", disposition, committed ? NULL : detail);
}

static void settle_copy(const struct report *report, enum report_status fate, const char *detail)
{
    struct submission *submission = report->submission;
    report_callback *done = submission->done;

    submission->unsettled--;
    if (!submission->detail || fate < submission->fate) {
        free(submission->detail);
        submission->fate = fate;
        submission->detail = g_strdup(detail);
    }
    if (done && (fate == REPORT_COMMITTED || submission->unsettled == 0)) {
        submission->done = NULL;
        conclude(report, submission->fate, submission->detail);
        done(submission->arg, submission->fate, submission->detail);
    }
    if (submission->unsettled == 0) {
        free(submission->detail);
        free(submission);
    }
}

void report_settle(struct report *report, enum report_status fate, const char *detail)
{
    if (report->submission)
        settle_copy(report, fate, detail);
    else
        conclude(report, fate, detail);
    for (int i = 0; i < REPORT_FIELDS; i++)
        free(report->fields[i]);
    free(report);
}

void reports_refuse_submitted(GQueue *list, const char *why)
{
    GQueue all = *list;

    g_queue_init(list);
    for (struct report *report; (report = g_queue_pop_head(&all));) {
        if (report->submission)
            report_settle(report, REPORT_UNAVAILABLE, why);
        else
            g_queue_push_tail(list, report);
    }
}

void reports_batch(GQueue *list, size_t most, GQueue *batch)
{
    for (size_t size = 0; list->head && batch->length < most && size < MAX_BATCH_BYTES;) {
        size += size_of(list->head->data);
        g_queue_push_tail(batch, g_queue_pop_head(list));
    }
}
