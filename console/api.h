/* What POST /api/NAME does. It is the page's own, and no public interface. */
#pragma once

#include "reply.h"

/* A call in the background, which the page makes by itself, does not keep a session alive. */
struct reply api_call(const char *name, const json_t *arguments, const char *token, bool in_background);
