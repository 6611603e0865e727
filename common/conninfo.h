/* libpq's connection strings. */
#pragma once

#include <stdbool.h>

/* Whether libpq can read it. Its message is withheld, as it may quote a password. */
bool conninfo_valid(const char *conninfo);
