/* What the calls on one saga and the calls on many have in common. */
#pragma once

#include "executor/requests.h"
#include "pg/query.h"

#define RESULT_COLUMNS 6

/* These keep a request's first problem. */
extern void NoteProblem(Request *request, Problem *problem);
extern void CheckStart(Request *request);
extern void CheckReport(Request *request, const char *outcome, bool namesAttempt);
extern void NoteRetryAfter(Request *request, Problem *problem); /* after CheckReport; NULL if it was read */

/* As saga_result. */
extern void FillResult(const Request *request, Value columns[RESULT_COLUMNS]);
extern void ReturnResults(FunctionCallInfo fcinfo, const Request *requests, int count);

/* Then the commit must be durable. */
extern bool TookEvent(const Request *requests, int count);

extern CallOptions BatchOptions(FunctionCallInfo fcinfo);
