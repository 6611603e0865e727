#include "metrics.h"

#include "common/text.h"

static struct metric *metrics;

/* A series is keyed by its label values with this between them. */
#define SEPARATOR "\037"

static json_t *series_of(struct metric *metric, const char *first, const char *second)
{
    if (!metric->series) {
        metric->series = json_object();
        metric->next = metrics;
        metrics = metric;
    }

    g_autofree char *key = g_strconcat(first, SEPARATOR, second, NULL);
    json_t *value = json_object_get(metric->series, key);

    if (!value) {
        value = json_real(0);
        json_object_set_new_nocheck(metric->series, key, value);
    }
    return value;
}

void metric_add(struct metric *metric, double amount, const char *first, const char *second)
{
    json_t *value = series_of(metric, first, second);

    json_real_set(value, json_real_value(value) + amount);
}

void metric_set(struct metric *metric, double value, const char *first, const char *second)
{
    json_real_set(series_of(metric, first, second), value);
}

static void write_labels(GString *out, const struct metric *metric, const char *key)
{
    g_auto(GStrv) values = g_strsplit(key, SEPARATOR, 2);

    for (size_t i = 0; metric->labels[i]; i++) {
        g_autoptr(GString) value = g_string_new(values[i]);

        g_string_replace(value, "\\", "\\\\", 0);
        g_string_replace(value, "\"", "\\\"", 0);
        g_string_replace(value, "\n", "\\n", 0);
        g_string_append_printf(out, "%c%s=\"%s\"", i ? ',' : '{', metric->labels[i], value->str);
    }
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
        json_object_foreach (metric->series, labels, value) {
            g_string_append(out, metric->name);
            write_labels(out, metric, labels);
            g_string_append_printf(out, "} %.15g\n", json_real_value(value));
        }
    }
    return g_string_free(out, false);
}
