#include "reports.h"

#include "common/log.h"
#include "core/metrics.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_BATCH_BYTES (4L << 20)
#define SMALL_REPORT_BYTES 65536

struct submission {
    size_t unsettled;
    enum report_fate fate; /* the most hopeful so far */
    char *detail;
    bool is_repeat;
    report_callback *done; /* NULL once called */
    void *arg;
};

static struct metric reports_total = {.name = "saga_worker_reports_total",
                                      .help = "Reports made to a database, by its answer.",
                                      .labels = {"disposition"}};

struct submission *submission_new(size_t copies, bool is_repeat, report_callback *done, void *arg)
{
    struct submission *submission = allocate(sizeof(*submission));

    *submission = (struct submission){.unsettled = copies, .is_repeat = is_repeat, .done = done, .arg = arg};
    return submission;
}

static void encode(struct report *report, const json_t *element)
{
    const json_t *result = json_object_get(element, "result");
    json_t *scrubbed = must(json_copy((json_t *)element));

    /* Only the result: an id may well contain a masked value, such as a tenant's name from a header. */
    if (result)
        json_object_set_new(scrubbed, "result", json_scrubbed(result));
    free(report->text);
    report->text = json_to_text(scrubbed);
    report->size = strlen(report->text);
    json_decref(scrubbed);
}

struct report *report_encode(const json_t *element, struct submission *submission)
{
    struct report *report = allocate(sizeof(*report));

    report->submission = submission;
    encode(report, element);
    return report;
}

bool report_shorten(struct report *report, const char *refusal)
{
    /* A small report from outside is refused for what it names, as it is by every shard but one. */
    if (report->shortened || (report->submission && report->size < SMALL_REPORT_BYTES))
        return false;

    json_t *element = json_from_bytes(report->text, report->size);

    report->shortened = true;
    if (element) {
        json_object_set_new(element, "result", error_result("the result could not be stored: %s", refusal));
        encode(report, element);
        json_decref(element);
    }
    return true;
}

void report_log(const struct report *report, const char *message, const char *disposition, const char *error)
{
    json_t *element = json_from_bytes(report->text, report->size);

    log_event(LEVEL_WARN, message, "saga_id", json_text_at(element, "saga_id"), "command",
              json_text_at(element, "command"), "outcome", json_text_at(element, "outcome"), "disposition",
              disposition, "error", error);
    json_decref(element);
}

static void conclude(const struct report *report, enum report_fate fate, const char *detail)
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

static void settle_copy(const struct report *report, enum report_fate fate, const char *detail)
{
    struct submission *submission = report->submission;
    report_callback *done = submission->done;

    submission->unsettled--;
    if (!submission->detail || fate < submission->fate) {
        free(submission->detail);
        submission->fate = fate;
        submission->detail = must(strdup(detail));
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

void report_settle(struct report *report, enum report_fate fate, const char *detail)
{
    if (report->submission)
        settle_copy(report, fate, detail);
    else
        conclude(report, fate, detail);
    free(report->text);
    free(report);
}

void reports_append(struct report_list *list, struct report *report)
{
    report->next = NULL;
    *(list->first ? &list->last->next : &list->first) = report;
    list->last = report;
    list->count++;
}

struct report *reports_take(struct report_list *list)
{
    struct report *report = list->first;

    if (report) {
        list->first = report->next;
        list->count--;
    }
    return report;
}

void reports_turn_away(struct report_list *list, const char *why)
{
    struct report_list all = *list;

    *list = (struct report_list){0};
    for (struct report *report; (report = reports_take(&all));) {
        if (report->submission)
            report_settle(report, REPORT_UNAVAILABLE, why);
        else
            reports_append(list, report);
    }
}

char *reports_batch(struct report_list *list, size_t most, struct report_list *batch)
{
    char *array = NULL;
    size_t size;
    FILE *out = must(open_memstream(&array, &size));

    (void)fputc('[', out);
    for (size_t count = 0; list->first && count < most && ftell(out) < MAX_BATCH_BYTES; count++) {
        struct report *report = reports_take(list);

        (void)fprintf(out, "%s%s", count ? "," : "", report->text);
        reports_append(batch, report);
    }
    (void)fputc(']', out);
    (void)fclose(out);
    return array;
}
