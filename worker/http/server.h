/* HTTP servers on the loop, with limits on a request's size and time. */
#pragma once

#include "common/http_server.h"
#include "message.h"

/* `address` is PORT, which means loopback, or IPV4:PORT or [IPV6]:PORT. */
bool http_address_valid(const char *address);

/* Logs why if it cannot. */
bool http_serve(const char *address, http_handler *handler);

/* http_respond() with {"message": ...} as the body. */
void http_respond_message(struct incoming *request, unsigned status, const char *message);
