#pragma once

#include "postgres.h"

/* The SHA-256 of a string's UTF-8, so that a restore into another encoding finds the same. */
extern const char *Sha256(const char *string);

/* The first eight bytes of one, in the same order on every platform. */
extern int64 DigestAsNumber(const char *digest);
