/* What a [kafka] section runs besides its queues. Neither takes new work while the worker drains. */
#pragma once

#include "core/config.h"

/* Reads the reply topics into saga_advance(), and sets aside what cannot be recorded. */
void replies_open(const struct section *kafka);
bool replies_busy(void);  /* until all that was read is settled */
void replies_close(void); /* commits the offsets and leaves the groups */

/* Publishes these topics' saga_emit() events, of every database: at least once, in order for each key. */
void relay_open(const struct section *kafka, char **topics);
bool relay_busy(void); /* until the databases know of all that was published */
