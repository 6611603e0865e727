/* Claiming from and reporting to each [database]. None waits for another. */
#ifndef DATABASE_H
#define DATABASE_H

#include "queue/transport.h"

extern const struct service database_service;

/* Sends the outcome of a call to the database it was claimed from. Takes over `report`. */
void database_report(struct database *database, const struct queue *queue, json_t *report);

/* Says that a queue may have room again. */
void databases_nudge(void);

size_t database_index(const struct database *database);

/* Whether its last round trip worked. */
bool database_up(size_t index);

#endif
