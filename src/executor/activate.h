#pragma once

#include "postgres.h"

/* Of an inactive database, under LockActivation. endsTransaction is as in CallOptions. */
extern void Activate(const char *note, bool endsTransaction);
