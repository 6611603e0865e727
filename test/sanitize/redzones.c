/*
 * Lets AddressSanitizer see the ends of the extension's pallocs.
 *
 * PostgreSQL carves small chunks out of large blocks, where an overrun or a use
 * after free goes unnoticed.  A chunk over 8 kB gets a malloc of its own, so
 * scripts/sanitize links these in place of palloc and palloc0.
 */
#include "postgres.h"

#include <sanitizer/asan_interface.h>

#include "utils/memutils.h"

#define OWN_BLOCK_BYTES (ALLOCSET_SEPARATE_THRESHOLD + 8)

/* A large batch would otherwise need gigabytes. */
#define PADDED_BYTES_PER_CONTEXT ((Size)16 * 1024 * 1024)

extern void *PaddedPalloc(Size size) __asm__("__wrap_palloc");
extern void *PaddedPalloc0(Size size) __asm__("__wrap_palloc0");

void *PaddedPalloc(Size size)
{
    if (size >= OWN_BLOCK_BYTES || !IsA(CurrentMemoryContext, AllocSetContext) ||
        MemoryContextMemAllocated(CurrentMemoryContext, false) > PADDED_BYTES_PER_CONTEXT)
        return MemoryContextAlloc(CurrentMemoryContext, size);

    char *chunk = MemoryContextAlloc(CurrentMemoryContext, OWN_BLOCK_BYTES);

    ASAN_POISON_MEMORY_REGION(chunk + size, OWN_BLOCK_BYTES - size);
    return chunk;
}

void *PaddedPalloc0(Size size)
{
    return memset(PaddedPalloc(size), 0, size);
}
