#include "metrics.h"

#include "common/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct metric *metrics;

/* A series is keyed by its label values with this between them. */
#define SEPARATOR '\037'

static json_t *series_of(struct metric *metric, const char *first, const char *second)
{
    if (!metric->series) {
        metric->series = must(json_object());
        metric->next = metrics;
        metrics = metric;
    }

    char *key = text_join(first ? first : "", (const char[]){SEPARATOR, '\0'}, second ? second : "");
    json_t *value = json_object_get(metric->series, key);

    if (!value) {
        value = must(json_real(0));
        json_object_set_new_nocheck(metric->series, key, value);
    }
    free(key);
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

static void write_labels(FILE *out, const struct metric *metric, const char *values)
{
    for (const char *const *label = metric->labels; *label; label++) {
        (void)fprintf(out, "%c%s=\"", label == metric->labels ? '{' : ',', *label);
        for (; *values && *values != SEPARATOR; values++) {
            if (strchr("\\\"\n", *values))
                (void)fputc('\\', out);
            (void)fputc(*values == '\n' ? 'n' : *values, out);
        }
        values += *values == SEPARATOR;
        (void)fputs(label[1] ? "\"" : "\"}", out);
    }
}

char *metrics_render(void)
{
    char *text = NULL;
    size_t size;
    FILE *out = must(open_memstream(&text, &size));

    for (const struct metric *metric = metrics; metric; metric = metric->next) {
        bool counter = text_equal(strrchr(metric->name, '_'), "_total");
        const char *labels;
        json_t *value;

        (void)fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help, metric->name,
                      counter ? "counter" : "gauge");
        json_object_foreach (metric->series, labels, value) {
            (void)fputs(metric->name, out);
            write_labels(out, metric, labels);
            (void)fprintf(out, " %.15g\n", json_real_value(value));
        }
    }
    (void)fclose(out);
    return text;
}
