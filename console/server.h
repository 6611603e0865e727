/* HTTP: which requests are let in, and the headers that confine the page. */
#pragma once

#include <stdbool.h>

/* The files of assets/ and sql/, which the Makefile turns into C. The last of each has no path. */
extern const struct asset {
    const char *path;
    const char *text;
} assets[], sql_files[];

/* Answers requests for this name, besides localhost and numeric addresses. */
void server_allow_host(const char *name);

/* Logs the address that it listens on, or why it cannot. Port 0 is any free one. */
bool server_start(const char *address, long port);
void server_stop(void);
