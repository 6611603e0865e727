/* The explorer keeps whole states, not their hashes, so that a collision can hide nothing. */
#include <string.h>

#include "store.h"

#define FIRST_SLOTS 1024

typedef struct Slot {
    uint32_t hash;
    uint32_t memberPlusOne;
} Slot;

void *GrowingExtend(Growing *growing, Budget *budget, size_t size)
{
    if (growing->size + size > growing->capacity) {
        size_t more = size + growing->capacity / 4;

        if (more > budget->bytesLeft)
            return NULL;
        budget->bytesLeft -= more;
        growing->capacity += more;
        growing->data = budget->resize(growing->data, growing->capacity);
    }
    growing->size += size;
    return (char *)growing->data + growing->size - size;
}

void GrowingFree(Growing *growing, Budget *budget)
{
    if (growing->data != NULL)
        budget->resize(growing->data, 0);
    budget->bytesLeft += growing->capacity;
    *growing = (Growing){0};
}

static uint32_t Hash(const uint8_t *bytes, size_t size)
{
    uint64_t hash = size;

    for (size_t offset = 0; offset < size; offset += sizeof hash) {
        uint64_t word = 0;

        if (size - offset >= sizeof word)
            memcpy(&word, bytes + offset, sizeof word);
        else
            memcpy(&word, bytes + offset, size - offset);
        hash = (hash ^ (hash >> 29) ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    }
    return (uint32_t)(hash >> 32);
}

static size_t SlotCount(const Growing *slots)
{
    return slots->size / sizeof(Slot);
}

static bool DoubleSlots(ByteSet *set, Budget *budget)
{
    size_t count = set->slots.size == 0 ? FIRST_SLOTS : 2 * SlotCount(&set->slots);
    Growing doubled = {0};
    Slot *slots = GrowingExtend(&doubled, budget, count * sizeof(Slot));

    if (slots == NULL)
        return false;
    memset(slots, 0, doubled.size);
    for (size_t old = 0; old < SlotCount(&set->slots); old++) {
        Slot slot = ((Slot *)set->slots.data)[old];
        size_t place = slot.hash & (count - 1);

        if (slot.memberPlusOne == 0)
            continue;
        while (slots[place].memberPlusOne != 0)
            place = (place + 1) & (count - 1);
        slots[place] = slot;
    }
    GrowingFree(&set->slots, budget);
    set->slots = doubled;
    return true;
}

const uint8_t *ByteSetMember(const ByteSet *set, uint32_t member, size_t *size)
{
    const uint32_t *ends = set->ends.data;
    uint32_t start = member == 0 ? 0 : ends[member - 1];

    *size = ends[member] - start;
    return (const uint8_t *)set->bytes.data + start;
}

static bool MemberIs(const ByteSet *set, uint32_t member, const uint8_t *bytes, size_t size)
{
    size_t memberSize;
    const uint8_t *memberBytes = ByteSetMember(set, member, &memberSize);

    return memberSize == size && memcmp(memberBytes, bytes, size) == 0;
}

/* After a failure the members can still be read, but none can be added. */
static bool Append(ByteSet *set, Budget *budget, const uint8_t *bytes, size_t size)
{
    void *copy = GrowingExtend(&set->bytes, budget, size);
    uint32_t *end = GrowingExtend(&set->ends, budget, sizeof *end);
    void *note = GrowingExtend(&set->notes, budget, set->noteSize);

    if (copy == NULL || end == NULL || note == NULL)
        return false;
    memcpy(copy, bytes, size);
    *end = (uint32_t)set->bytes.size;
    memset(note, 0, set->noteSize);
    set->count++;
    return true;
}

uint32_t ByteSetAdd(ByteSet *set, Budget *budget, const uint8_t *bytes, size_t size)
{
    if (set->count >= SlotCount(&set->slots) / 4 * 3 && !DoubleSlots(set, budget))
        return NO_MEMBER;

    Slot *slots = set->slots.data;
    size_t mask = SlotCount(&set->slots) - 1;
    uint32_t hash = Hash(bytes, size);
    size_t place = hash & mask;

    for (; slots[place].memberPlusOne != 0; place = (place + 1) & mask) {
        if (slots[place].hash == hash && MemberIs(set, slots[place].memberPlusOne - 1, bytes, size))
            return slots[place].memberPlusOne - 1;
    }
    if (!Append(set, budget, bytes, size))
        return NO_MEMBER;
    slots[place] = (Slot){.hash = hash, .memberPlusOne = set->count};
    return set->count - 1;
}

void ByteSetFree(ByteSet *set, Budget *budget)
{
    GrowingFree(&set->bytes, budget);
    GrowingFree(&set->ends, budget);
    GrowingFree(&set->notes, budget);
    GrowingFree(&set->slots, budget);
}
