/* POST /webhooks/QUEUE: the queue's connector judges it, and 200 follows the commit. */
#ifndef WEBHOOK_H
#define WEBHOOK_H

#include "http/server.h"

void webhook_handle(struct incoming *request);

#endif
