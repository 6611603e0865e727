/* Catching errors, and telling their kinds apart. */
#pragma once

#include "postgres.h"

#include "fmgr.h"

/*
 * Runs work in a subtransaction, which is kept only if work returns true.
 * Returns the error that it raised, or NULL. Cancellation, deadlock,
 * serialization and lock-timeout errors are the caller's business and pass through.
 */
extern ErrorData *TryInSubtransaction(bool (*work)(void *), void *argument);

/* The same, but no error passes through. */
extern ErrorData *TryEverything(bool (*work)(void *), void *argument);
extern bool IsLostRace(const ErrorData *error);
extern bool IsCallersBusiness(const ErrorData *error); /* what would have passed through */

/* Whether the same work may well succeed later, as after a lost race or a full disk. */
extern bool IsPassingError(const ErrorData *error);

/* For a parser or evaluator: returns its complaint about the data, or NULL. */
extern ErrorData *TryFunctionCall(PGFunction function, int argumentCount, const Datum *arguments,
                                  Datum *result);
