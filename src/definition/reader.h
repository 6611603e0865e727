/* Reads the keys of one object of a definition. Every complaint names the place and the key. */
#pragma once

#include "postgres.h"

#include "utils/jsonb.h"

#include "definition/path.h"

typedef struct Reader {
    const JsonbValue *object;
    const char *place; /* such as: step "payment"; NULL at the top level */
    List **texts;      /* gains a KeyText for each name, duration and message that is read */
} Reader;

typedef enum TextKind {
    TEXT_NAME,
    TEXT_DURATION,
    TEXT_MESSAGE
} TextKind;

/* As it was written, for validation to judge. */
typedef struct KeyText {
    TextKind kind;
    const char *place;
    const char *key;
    const char *text;
} KeyText;

extern void NoteText(const Reader *reader, const char *key, TextKind kind, const char *text);

/* Such as: step "payment", key "undo". */
extern char *KeyPlace(const char *place, const char *key);

/* The hint may be NULL. */
extern void RefuseKey(const Reader *reader, const char *key, const char *complaint, const char *hint)
    __attribute__((noreturn));
extern void RefuseType(const Reader *reader, const char *key, const char *expected, const char *hint)
    __attribute__((noreturn));
extern void RefuseUnknownKeys(const Reader *reader, const char *const *known);

/* An absent key gives NULL, false or the fallback. */
extern char *ReadName(const Reader *reader, const char *key);
extern char *ReadMessage(const Reader *reader, const char *key);
extern bool ReadFlag(const Reader *reader, const char *key);
extern int64 ReadDuration(const Reader *reader, const char *key, int64 fallback);
extern int64 ReadTime(const Reader *reader, const char *key, int64 fallback,
                      SagaPath **path); /* 0 with a path */
extern int32 ReadCount(const Reader *reader, const char *key, int32 fallback, const char *hint);
extern int ReadChoice(const Reader *reader, const char *key, const char *const *names, int count); /* or 0 */
extern SagaPath *ReadPath(const Reader *reader, const char *key);
extern bool ReadObject(const Reader *reader, const char *key, Reader *inner);
