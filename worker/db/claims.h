/* How many commands to ask a database for, and when to sleep in saga_wait() instead. */
#pragma once

#include "database.h"

#define ANSWER_TIMEOUT_MS 15000

struct claims;

/* `wake` is called when there may be commands to claim. */
struct claims *claims_open(const struct database *database, void (*wake)(void *unused));

/*
 * How many to ask for, up to `most`, in a statement that has so many reports. Their room in the queue stays
 * reserved until claims_release().
 */
int64_t claims_reserve(struct claims *claims, size_t queue, int64_t most, int64_t reports);
void claims_release(const int64_t *asked);

/* Hands the commands from `row` on to their queues. `asked` is by queue. */
void claims_take(struct claims *claims, int64_t *asked, const struct pg_reply *reply, int row);

/* Has every queue asked again. */
void claims_expect_work(struct claims *claims);

/* See pg_renew(). */
void claims_renew(struct claims *claims);

/* Sleeps in saga_wait() for the queues that had no more commands. */
void claims_watch(struct claims *claims);
