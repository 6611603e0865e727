/* The files of assets/, which the Makefile turns into C. */
#ifndef ASSETS_H
#define ASSETS_H

struct asset {
    const char *path; /* NULL after the last */
    const char *text;
};

extern const struct asset assets[];

#endif
