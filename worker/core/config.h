/* The configuration file: INI sections, each checked against a table of keys. */
#ifndef CONFIG_H
#define CONFIG_H

#include "common/text.h"

#include <stdint.h>

/* Any value may be written env:NAME or file:PATH. */
enum config_type {
    CONFIG_TEXT,
    CONFIG_SECRET,    /* text that must come from env: or file:, and is kept out of logs and results */
    CONFIG_SENSITIVE, /* text that is a secret if it comes from env: or file: */
    CONFIG_URL,       /* http or https; trailing slashes are kept */
    CONFIG_FILE,      /* the path of a readable file */
    CONFIG_COUNT,     /* an integer from 1 to 1,000,000 */
    CONFIG_DURATION,  /* 250ms, 10s, 5m, 2h or 1d; stored as an integer of milliseconds */
    CONFIG_BOOLEAN,
};

/* A table of these ends with {0}. A name that ends in a dot, "header.", takes every key that begins so. */
struct config_key {
    const char *name;
    enum config_type type;
    bool required;
    const char *fallback; /* the default, as it would be written in the file */
    const char *choices;  /* for text: "debug|info|warn" */
};

/* [kind name]. Lives as long as the process. */
struct section {
    const char *kind;
    const char *name; /* "" if the header has none */
    json_t *settings; /* key -> string, integer or boolean; "header." -> an object by the rest of the key */
    json_t *written;  /* key -> {"value", "line", "comment"}, as in the file */
    int line;
    struct section *next;
};

/* NULL, 0 and false when the key is not set. */
const char *setting_text(const json_t *settings, const char *key);
int64_t setting_number(const json_t *settings, const char *key);
bool setting_flag(const json_t *settings, const char *key);

/* The next section of a kind, in the file's order; begin with NULL. */
struct section *config_next(const char *kind, const struct section *after);
size_t config_count(const char *kind);
struct section *config_find(const char *kind, const char *name);

/* Prints "FILE:LINE: message" and fails the configuration. With a NULL key the line is the section's. */
void config_error(const struct section *section, const char *key, const char *format, ...) PRINTF_LIKE(3);

/* For what may well be right. It is logged, by --check too. */
void config_warn(const struct section *section, const char *message);

/* Reads the file's sections. config_apply() then fills in the settings of each. */
void config_read(const char *path);
struct section *config_sections(void);

/* Adds a section that the file left out, so that its defaults apply. */
void config_require(const char *kind);

/* Checks a section against a NULL-ended list of tables; a later table overrides an earlier one's key. */
void config_apply(struct section *section, const struct config_key *const *tables);
int config_error_count(void);

#endif
