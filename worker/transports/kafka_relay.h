/* Publishes saga_emit() events to the Kafka topics of the same names: at least once, in order for each key.
 */
#ifndef KAFKA_RELAY_H
#define KAFKA_RELAY_H

#include "core/config.h"

struct relay;

/* Relays an array of topics from every database. */
struct relay *relay_open(const struct section *kafka, const json_t *topics);

/* Claims no more. It stays busy until what it has published is acknowledged to the database. */
void relay_drain(struct relay *relay);
bool relay_busy(const struct relay *relay);
void relay_close(struct relay *relay);

#endif
