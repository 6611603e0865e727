#include "metrics.h"

#include "common/text.h"

static struct metric *metrics;

/* A series is keyed by its labels as they are printed, without the braces. */
static char *key_of(const struct metric *metric, const char *const *values, size_t most)
{
    GString *key = g_string_new(NULL);

    for (size_t i = 0; i < most && metric->labels[i]; i++) {
        g_string_append(key, i ? "," : "");
        g_string_append(key, metric->labels[i]);
        g_string_append(key, "=\"");
        for (const char *byte = values[i] ?: ""; *byte; byte++) {
            if (strchr("\\\"\n", *byte))
                g_string_append_c(key, '\\');
            g_string_append_c(key, *byte == '\n' ? 'n' : *byte);
        }
        g_string_append_c(key, '"');
    }
    return g_string_free(key, false);
}

static json_t *series_of(struct metric *metric, const char *const *labels)
{
    if (!metric->series) {
        metric->series = json_object();
        metric->next = metrics;
        metrics = metric;
    }

    g_autofree char *key = key_of(metric, labels, MAX_LABELS);
    json_t *value = json_object_get(metric->series, key);

    if (!value) {
        value = json_real(0);
        json_object_set_new_nocheck(metric->series, key, value);
    }
    return value;
}

void metric_add(struct metric *metric, double amount, const char *first, const char *second)
{
    json_t *value = series_of(metric, (const char *[MAX_LABELS]){first, second});

    json_real_set(value, json_real_value(value) + amount);
}

void metric_set(struct metric *metric, double value, const char *first, const char *second)
{
    metric_set_series(metric, value, (const char *[MAX_LABELS]){first, second});
}

void metric_set_series(struct metric *metric, double value, const char *const *labels)
{
    json_real_set(series_of(metric, labels), value);
}

void metric_forget(struct metric *metric, const char *first)
{
    g_autofree char *beginning = key_of(metric, &first, 1);
    const char *key;
    json_t *value;
    void *next;

    json_object_foreach_safe(metric->series, next, key, value) if (g_str_has_prefix(key, beginning))
        json_object_del(metric->series, key);
}

char *metrics_render(void)
{
    GString *out = g_string_new(NULL);

    for (const struct metric *metric = metrics; metric; metric = metric->next) {
        bool counter = g_str_has_suffix(metric->name, "_total");
        const char *labels;
        json_t *value;

        g_string_append_printf(out, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help, metric->name,
                               counter ? "counter" : "gauge");
        json_object_foreach (metric->series, labels, value)
            g_string_append_printf(out, "%s{%s} %.15g\n", metric->name, labels, json_real_value(value));
    }
    return g_string_free(out, false);
}
