/* The statements that report to each [database] and claim from it. No database waits for another. */
#pragma once

#include "core/service.h"
#include "reports.h"

extern const struct service round_trip_service;

/*
 * Records a fact from outside, made with report_new(), in whichever database has its saga. Reports of one
 * `origin`, which is any address, are batched. `done` is called once, later, and only after the commit. A
 * repeat that fails is not logged or counted again.
 */
void report_submit(const void *origin, const json_t *report, bool is_repeat, report_callback *done,
                   void *arg);
