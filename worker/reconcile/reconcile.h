/* Compares the providers' listings with the sagas. */
#pragma once

#include "core/service.h"

/* Does so now and then, for each queue whose connector has a listing. */
extern const struct service reconcile_service;

/* Does so once, and prints the findings. Needs the loop, the databases and their owners. Returns an exit
 * status. */
int reconcile_once(const char *since);
