/* The configuration file: INI sections, each checked against a table of keys. */
#pragma once

#include "common/secrets.h"

/* Any value may be written env:NAME or file:PATH. */
enum config_type {
    CONFIG_TEXT,
    CONFIG_SECRET,    /* text that must come from env: or file:, and is kept out of logs and results */
    CONFIG_SENSITIVE, /* from env: or file:, kept out of logs, and a secret if its name says so */
    CONFIG_URL,       /* http or https; trailing slashes are kept */
    CONFIG_FILE,      /* the path of a readable file */
    CONFIG_COUNT,     /* an integer from 1 to 1,000,000 */
    CONFIG_DURATION,  /* 250ms, 10s, 5m, 2h or 1d; stored as an integer of milliseconds */
};

/* A table of these ends with {0}. A name that ends in a dot, "header.", takes every key that begins so. */
struct config_key {
    const char *name;
    enum config_type type;
    bool required;
    const char *fallback; /* the default, as it would be written in the file */
    const char *choices;  /* for text: "debug|info|warn". A duration may have "off", which is stored as 0 */
};

/* What followed a value that has no quotes. */
enum comment {
    COMMENT_NONE,
    COMMENT_APART, /* value # words */
    COMMENT_GLUED, /* value #2 */
};

/* [kind name]. Lives as long as the process. */
struct section {
    const char *kind;
    const char *name; /* "" if the header has none */
    json_t *settings; /* key -> string or integer; "header." -> an object by the rest of the key */
    json_t *written;  /* key -> {"value", "line", "comment"}, as in the file */
    int line;
    struct section *next;
};

/* NULL when the key is not set. Unlike a path, a key may have dots. */
const char *setting_text(const json_t *settings, const char *key);

/* The next section of a kind, or with NULL of any kind, in the file's order; begin with NULL. */
struct section *config_next(const char *kind, const struct section *after);
size_t config_count(const char *kind);
struct section *config_find(const char *kind, const char *name);

/* Prints "FILE:LINE: message" and fails the configuration. With a NULL key the line is the section's. */
#define config_error(section, key, ...) config_error_at(config_line(section, key), __VA_ARGS__)
void config_error_at(int line, const char *format, ...) PRINTF_LIKE(2);
int config_line(const struct section *section, const char *key);
extern int config_error_count;

/* In config_read.c. Adds the file's sections. */
void config_read(const char *path);

/* In config_apply.c. Fills in a section's settings from a NULL-ended list of tables; a later key overrides.
 */
void config_apply(struct section *section, const struct config_key *const *tables);

/* For those two. */
extern const char *config_path;
struct section *config_add(const char *kind, const char *name, int line);

/* Removes, in place, the white space and then a pair of quotes around the whole text. */
char *config_unquote(char *text);
