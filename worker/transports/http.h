/* The transport of every connector in connectors/. */
#ifndef HTTP_TRANSPORT_H
#define HTTP_TRANSPORT_H

#include "connectors/connector.h"
#include "queue/transport.h"

extern const struct transport http_transport;

/* NULL if the queue uses another transport. */
const struct connector *connector_of(const struct section *queue);

#endif
