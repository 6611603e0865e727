/* Memory that grows up to a budget, and a set of byte strings in it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct Budget {
    void *(*resize)(void *block, size_t size);
    size_t bytesLeft;
} Budget;

typedef struct Growing {
    void *data;
    size_t size;
    size_t capacity;
} Growing;

/* Returns room for more bytes at the end, or NULL if the budget has none. */
extern void *GrowingExtend(Growing *growing, Budget *budget, size_t size);
extern void GrowingFree(Growing *growing, Budget *budget);

/* Members are numbered as they come, and each has a note of the caller's, at first zero. */
typedef struct ByteSet {
    size_t noteSize;
    uint32_t count;
    Growing bytes;
    Growing ends;
    Growing notes;
    Growing slots;
} ByteSet;

#define NO_MEMBER UINT32_MAX

/* Returns the number of the old or new member, or NO_MEMBER if the budget is spent. */
extern uint32_t ByteSetAdd(ByteSet *set, Budget *budget, const uint8_t *bytes, size_t size);
extern const uint8_t *ByteSetMember(const ByteSet *set, uint32_t member, size_t *size);
extern void ByteSetFree(ByteSet *set, Budget *budget);

static inline void *ByteSetNote(const ByteSet *set, uint32_t member)
{
    return (char *)set->notes.data + member * set->noteSize;
}
