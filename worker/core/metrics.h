/* Counters and gauges for /metrics. */
#pragma once

#include <jansson.h>

#define MAX_LABELS 4

/* Define one statically with its first three fields. It is listed from its first use. */
struct metric {
    const char *name; /* a counter if it ends in _total, else a gauge */
    const char *help;
    const char *labels[MAX_LABELS + 1]; /* at least one name */
    json_t *series;
    struct metric *next;
};

/* For one or two labels. Pass NULL for a second that the metric does not have. */
void metric_add(struct metric *metric, double amount, const char *first, const char *second);
void metric_set(struct metric *metric, double value, const char *first, const char *second);

/* For any number: `labels` has a value for each. */
void metric_set_series(struct metric *metric, double value, const char *const *labels);

/* Removes the series whose first label has this value. */
void metric_forget(struct metric *metric, const char *first);

/* Prometheus's text format. The caller frees it. */
char *metrics_render(void);
