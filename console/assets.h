/* The files of assets/, which the Makefile turns into C. */
#pragma once

struct asset {
    const char *path; /* NULL after the last */
    const char *text;
};

extern const struct asset assets[];
