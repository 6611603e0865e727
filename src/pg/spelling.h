/* Text that a parser would take, but not as its writer meant it. */
#pragma once

#include "postgres.h"

/* Each returns NULL, or a phrase that says what is wrong. */
extern const char *DurationDoubt(const char *interval); /* of text that is a valid interval */
extern const char *NameDoubt(const char *name);

/* Passes over spaces of any script, and characters that do not show. */
extern const char *SkipBlanks(const char *string);
