/* The transport of every connector in connectors/. */
#ifndef HTTP_TRANSPORT_H
#define HTTP_TRANSPORT_H

#include "connector.h"
#include "transport.h"

extern const struct transport http_transport;

/* NULL if the queue uses another transport. */
const struct connector *connector_of(const struct section *queue);

#endif
