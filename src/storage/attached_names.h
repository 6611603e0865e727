/* The names that attached tables have had. Both enter the engine themselves. */
#pragma once

#include "postgres.h"

extern void RememberAttachedNames(void);
extern bool ForgetAttachedName(Oid table, const char *definition); /* false if it was not remembered */
