/* Mistakes in a call, as values: a single call raises one, and a _many call reports it for its element. */
#pragma once

#include "postgres.h"

#include "commands/event_trigger.h"
#include "commands/trigger.h"
#include "fmgr.h"
#include "utils/jsonb.h"
#include "utils/timestamp.h"

#include "pg/compat.h"

#define ERRCODE_SAGA_NOT_FOUND MAKE_SQLSTATE('S', 'G', '0', '0', '1')
#define ERRCODE_SAGA_DEFINITION_NOT_FOUND MAKE_SQLSTATE('S', 'G', '0', '0', '2')
#define ERRCODE_SAGA_COMMAND_NOT_FOUND MAKE_SQLSTATE('S', 'G', '0', '0', '3')
#define ERRCODE_SAGA_ID_REUSED MAKE_SQLSTATE('S', 'G', '0', '0', '4')
#define ERRCODE_SAGA_INVALID_DEFINITION MAKE_SQLSTATE('S', 'G', '0', '0', '5')
#define ERRCODE_SAGA_INVALID_INPUT MAKE_SQLSTATE('S', 'G', '0', '0', '6')
#define ERRCODE_SAGA_RESOLUTION_REFUSED MAKE_SQLSTATE('S', 'G', '0', '0', '7')
#define ERRCODE_SAGA_WRITE_REFUSED MAKE_SQLSTATE('S', 'G', '0', '0', '8')
#define ERRCODE_SAGA_STOCK MAKE_SQLSTATE('S', 'G', '0', '0', '9')
#define ERRCODE_SAGA_REENTRY MAKE_SQLSTATE('S', 'G', '0', '1', '0')
#define ERRCODE_SAGA_REJECTED MAKE_SQLSTATE('S', 'G', '0', '1', '1')
#define ERRCODE_SAGA_ATTACHMENT MAKE_SQLSTATE('S', 'G', '0', '1', '2')

#define ENCODED_TWICE_HINT                                                                                   \
    "Pass your driver the value itself, or bind the JSON text as text and cast it to jsonb."

#define MAX_ID_BYTES 200
#define MAX_NOTE_BYTES 10000
#define MAX_JSON_BYTES ((Size)1024 * 1024)
#define MAX_JSON_DEPTH 1000
#define MAX_BATCH 10000
#define MAX_NAMES 1000 /* queues or topics in one call */
#define MIN_DURATION 1000
#define MAX_DURATION (USECS_PER_DAY * 1827) /* five years, with their leap days */

typedef struct Problem {
    int code;
    const char *message;
    const char *detail; /* or NULL */
    const char *hint;   /* or NULL */
} Problem;

extern Problem *MakeProblem(int code, const char *detail, const char *hint, const char *format, ...)
    pg_attribute_printf(4, 5);

/* A caller's text, cut to a length that a message can quote. */
extern const char *Excerpt(const char *string);
extern char *ListChoices(const char *const *names, int count);

/* Does nothing with NULL. */
extern void RaiseIfProblem(const Problem *problem);

/* Each returns NULL for a good value. "what" names the argument. */
extern Problem *CheckGiven(const char *what, bool isGiven);
extern Problem *CheckId(const char *what, const char *id);      /* required, 1 to MAX_ID_BYTES */
extern Problem *CheckNote(const char *what, const char *note);  /* may be NULL */
extern Problem *CheckJson(const char *what, const Jsonb *json); /* may be NULL */
extern Problem *CheckCount(const char *what, int64 count);      /* 0 to MAX_BATCH */

/* The first takes any interval, for text that is already stored. The second takes only what is clear. */
extern Problem *DecodeDuration(const char *what, const char *string, int64 least, int64 *micros);
extern Problem *ParseDuration(const char *what, const char *string, int64 least, int64 *micros);

/* Such as: reports must be a JSON array, not an object. The hint may be NULL. */
extern Problem *WrongType(const char *what, const char *expected, const JsonbValue *value, const char *hint);

/* An id is a string, or a whole number that no driver can have rounded. Its length is left to CheckId. */
extern Problem *ReadInteger(const char *what, const JsonbValue *value, int64 *integer);
extern Problem *ReadId(const char *what, const JsonbValue *value, char **id);

extern bool ParseInterval(const char *string, Interval *interval);
extern double IntervalMicros(const Interval *interval); /* as extract(epoch) counts it */

/* Finds the string among the names, of which some may be NULL. */
extern Problem *CheckChoice(const char *what, const char *string, const char *const *names, int count,
                            int *choice);
extern int ChoiceOf(const char *what, const char *string, const char *const *names,
                    int count); /* or raises */

#define SQL_FUNCTION(name)                                                                                   \
    PG_FUNCTION_INFO_V1(name);                                                                               \
    Datum name(PG_FUNCTION_ARGS)

/* Both raise an error for any other call. */
extern TriggerData *TriggerOf(FunctionCallInfo fcinfo, bool needsRow);
extern const EventTriggerData *EventTriggerOf(FunctionCallInfo fcinfo);

/* Arguments of SQL-callable functions; NULL gives NULL. */
extern char *TextArgument(FunctionCallInfo fcinfo, int position);
extern Jsonb *JsonbArgument(FunctionCallInfo fcinfo, int position);

/* These raise an error for a bad value. */
extern char *IdArgument(FunctionCallInfo fcinfo, int position, const char *what);
extern int CountArgument(FunctionCallInfo fcinfo, int position, const char *what);
extern int64 DurationArgument(FunctionCallInfo fcinfo, int position, const char *what, int64 least);
extern void CheckNameCount(const char *what, int count);
extern char **IdArrayArgument(FunctionCallInfo fcinfo, int position, const char *what, int *count);
