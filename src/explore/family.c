/* A family in memory and as bytes. */
#include <string.h>

#include "family.h"

_Static_assert(sizeof(Shared) == 8 && sizeof(Delivery) % 8 == 0, "whole groups");

int MaxDeliveries(const Cast *cast)
{
    return 8 * (cast->count - 1);
}

static size_t SharedSize(int deliveryCount)
{
    return sizeof(Shared) + (size_t)deliveryCount * sizeof(Delivery);
}

size_t FamilySize(const Cast *cast)
{
    size_t size = SharedSize(MaxDeliveries(cast));

    for (int member = 0; member < cast->count; member++)
        size += 2 * (sizeof(World) + WorldSize(cast->roles[member].model));
    return size;
}

/* The memory begins with the members. */
void FamilyInit(Family *family, const Cast *cast, void *memory)
{
    *family = (Family){.cast = cast, .members = memory, .backup = (World *)memory + cast->count};
    family->shared = (Shared *)(family->backup + cast->count);
    family->deliveries = (Delivery *)(family->shared + 1);
    *family->shared = (Shared){0};

    char *next = (char *)(family->deliveries + MaxDeliveries(cast));

    for (int index = 0; index < 2 * cast->count; index++) {
        const Role *role = &cast->roles[index % cast->count];

        family->members[index] = (World){.family = family, .role = role};
        WorldInit(&family->members[index], role->model, next);
        next += WorldSize(role->model);
    }
}

/* The backup follows the members. */
static int WorldCount(const Family *family)
{
    return family->cast->count * (family->shared->era == ERA_LOST ? 2 : 1);
}

void FamilyCopy(Family *to, const Family *from)
{
    memcpy(to->shared, from->shared, SharedSize(from->shared->deliveryCount));
    for (int index = 0; index < WorldCount(from); index++)
        WorldCopy(&to->members[index], &from->members[index]);
    to->brokenPromise = to->entry = NULL;
    to->disposition = DISPOSITION_APPLIED;
}

size_t FamilyEncodedSizeLimit(const Cast *cast)
{
    size_t size = 2 * SharedSize(MaxDeliveries(cast));

    for (int member = 0; member < cast->count; member++)
        size += 2 * WorldEncodedSizeLimit(cast->roles[member].model);
    return size;
}

size_t FamilyEncode(const Family *family, uint8_t *bytes)
{
    uint8_t *next = PutGroups(bytes, family->shared, SharedSize(family->shared->deliveryCount));

    for (int index = 0; index < WorldCount(family); index++)
        next = WorldEncode(&family->members[index], next);
    return (size_t)(next - bytes);
}

bool FamilyDecode(Family *family, const uint8_t *bytes)
{
    const uint8_t *next = GetGroups(bytes, family->shared, sizeof(Shared));

    next = GetGroups(next, family->deliveries, family->shared->deliveryCount * sizeof(Delivery));
    for (int index = 0; index < WorldCount(family) && next != NULL; index++)
        next = WorldDecode(&family->members[index], next);
    return next != NULL;
}
