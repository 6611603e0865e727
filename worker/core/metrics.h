/* Counters and gauges for /metrics. */
#pragma once

#include <jansson.h>

/* Define one statically with its first three fields. It is listed from its first use. */
struct metric {
    const char *name; /* a counter if it ends in _total, else a gauge */
    const char *help;
    const char *labels[3]; /* one or two names */
    json_t *series;
    struct metric *next;
};

/* Pass NULL for a second label that the metric does not have. */
void metric_add(struct metric *metric, double amount, const char *first, const char *second);
void metric_set(struct metric *metric, double value, const char *first, const char *second);

/* Prometheus's text format. The caller frees it. */
char *metrics_render(void);
