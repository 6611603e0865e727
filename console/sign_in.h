/* Turns a role and a password into a session, if the database agrees. */
#pragma once

#include "reply.h"

/* A database's name or a connection string, from the command line. NULL leaves it to the PG* variables. */
void sign_in_configure(const char *database);

struct reply sign_in(const char *role, const char *password);
