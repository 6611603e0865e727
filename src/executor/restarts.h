/* An order that a restore has lost must not run again while its payment stands: a new saga has new keys. */
#pragma once

#include "postgres.h"

#include "nodes/pg_list.h"

#include "pg/problem.h"

/* The id of the saga that made the effect, or NULL if the effect id has only a part of it. */
extern const char *SagaIdIn(const char *effectId);

/* Why a saga with this id was not started, or NULL if no orphan is the cause. */
extern Problem *OrphanInTheWay(const char *sagaId);

/* Halts those of these sagas that were started before their orphan was known. */
extern void HaltRestarts(const List *sagaIds, bool endsTransaction);

/* Whether the saga is unfinished and was in the backup, so that it will find its own payment. */
extern bool MayYetClaim(const char *sagaId, TimestampTz lostSince);

/* Of the latest restore, or DT_NOEND. */
extern TimestampTz LatestLostSince(void);
