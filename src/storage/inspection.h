/* Reads that take no lock, for the functions that describe a saga. They work on a standby. */
#pragma once

#include "storage/outbox.h"

extern List *FindLeases(const SagaRow *saga); /* of OutboxRow */

/* The history entry that fixed the payload of the step under that key, or 0. */
extern int64 FindPayloadVersion(const SagaRow *saga, int step, int32 key);
