/* Quotes and comments in a configuration's values. Pure. */
#ifndef CONFIG_VALUE_H
#define CONFIG_VALUE_H

enum comment {
    COMMENT_NONE,  /* or after a closing quote, where it can be nothing else */
    COMMENT_APART, /* value # words */
    COMMENT_GLUED, /* value #2 */
};

/* What follows "=", without its quotes and comment. The caller frees it. NULL sets `problem`. */
char *value_read(const char *raw, enum comment *comment, const char **problem);

/* Removes, in place, a pair of quotes around the whole text. */
char *value_unquote(char *text);

#endif
