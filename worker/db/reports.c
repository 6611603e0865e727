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

static void encode(struct report *report, const json_t *element)
{
    const json_t *result = json_object_get(element, "result");
    bool is_data = word_in(json_text_at(element, "outcome"), "succeeded pending");
    json_t *scrubbed = json_copy((json_t *)element);

    /* Only the result: an id may well contain a masked value, such as a tenant's name from a header. */
    if (result)
        json_object_set_new(scrubbed, "result", json_scrubbed(result, is_data));
    if (result && is_data && !json_equal(result, json_object_get(scrubbed, "result")))
        log_event(LEVEL_WARN, "a credential was masked in a result", "saga_id",
                  json_text_at(element, "saga_id"), "command", json_text_at(element, "command"));
    free(report->text);
    report->text = json_take_text(scrubbed);
}

struct report *report_encode(const json_t *element, struct submission *submission)
{
    struct report *report = NEW(struct report, .submission = submission);

    encode(report, element);
    return report;
}

bool report_shorten(struct report *report, const char *refusal)
{
    /* A small report from outside is refused for what it names, as it is by every shard but one. */
    if (report->shortened || (report->submission && strlen(report->text) < SMALL_REPORT_BYTES))
        return false;

    json_auto_t *element = json_from_bytes(report->text, -1);

    report->shortened = true;
    if (element) {
        json_object_set_new(element, "result", error_result("the result could not be stored: %s", refusal));
        encode(report, element);
    }
    return true;
}

void report_log(const struct report *report, const char *message, const char *disposition, const char *error)
{
    json_auto_t *element = json_from_bytes(report->text, -1);

    log_event(LEVEL_WARN, message, "saga_id", json_text_at(element, "saga_id"), "command",
              json_text_at(element, "command"), "outcome", json_text_at(element, "outcome"), "disposition",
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
    free(report->text);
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

char *reports_batch(GQueue *list, size_t most, GQueue *batch)
{
    GString *array = g_string_new("[");

    while (list->head && batch->length < most && array->len < MAX_BATCH_BYTES) {
        struct report *report = g_queue_pop_head(list);

        g_string_append_printf(array, "%s%s", batch->head ? "," : "", report->text);
        g_queue_push_tail(batch, report);
    }
    return g_string_free(g_string_append_c(array, ']'), false);
}
