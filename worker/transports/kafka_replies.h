/* Reads a [kafka] section's reply topics into saga_advance(), and sets aside what cannot be recorded. */
#ifndef KAFKA_REPLIES_H
#define KAFKA_REPLIES_H

#include "core/config.h"

struct replies;

struct replies *replies_open(const struct section *kafka);

/* Reads no more. It stays busy until what it has read is settled. */
void replies_drain(struct replies *replies);
bool replies_busy(const struct replies *replies);
void replies_close(struct replies *replies);

#endif
