/* Removing and blanking what is no longer needed, in all tables. */
#pragma once

#include "storage/sagas.h"

/* It passes over whatever another transaction has locked, so it never waits for live work. Returns how many.
 */
extern int Purge(TimestampTz cutoff, int maxCount);

/* The saga must be locked. Returns whether anything was left to blank. */
extern bool EraseSaga(const SagaRow *saga);
