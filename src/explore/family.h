/* What the search walks: a saga, the children that it may have, and a backup of them all. */
#pragma once

#include "world.h"

#define ITEMS 2 /* of every list */
#define NOBODY (-1)

/* A place for a saga. The first is the root's, and a saga's descendants follow it. */
typedef struct Role {
    int member;
    int end; /* behind its descendants */
    int parent;
    int step; /* the parent's */
    int item;
    int alternative;
    bool hasAlternative; /* whose place is at the end of this one */
    Model *model;
} Role;

typedef struct Cast {
    int count;
    bool isTooLarge;
    Role roles[MAX_MEMBERS];
} Cast;

typedef enum DeliveryKind {
    DELIVERY_START,
    DELIVERY_DIRECTIVE,
    DELIVERY_NEWS
} DeliveryKind;

/* To or from a child, within a transaction. It has the fields of ChildStart, Directive and News as bytes. */
typedef struct Delivery {
    uint8_t kind; /* a DeliveryKind */
    uint8_t child;
    uint8_t directive;
    uint8_t limit;
    bool hasBegun;
    bool mayTurnBack;
    bool mayHaveRun;
    uint8_t attemptFloor;
    uint8_t from;
    uint8_t to;
    bool isFirstFailure;
    bool wasCancelled;
    uint8_t unused[4];
} Delivery;

typedef enum Era {
    ERA_FIRST,
    ERA_LOST, /* a backup has been taken, and will be restored */
    ERA_INACTIVE,
    ERA_ACTIVATING,
    ERA_ACTIVATED
} Era;

/* With the deliveries behind it, one run of bytes. */
typedef struct Shared {
    uint8_t era; /* an Era */
    uint8_t nextToActivate;
    uint16_t deliveryCount;
    uint8_t unused[4];
} Shared;

typedef struct Family {
    const Cast *cast;
    World *members;
    World *backup; /* in ERA_LOST */
    Shared *shared;
    Delivery *deliveries;
    const char *brokenPromise; /* by the latest move */
    Disposition disposition;   /* of the latest event */
    const char *entry;
} Family;

/* model.c */
extern void CastInit(Cast *cast, const ExploreOptions *options);
extern void CastFree(Cast *cast, const ExploreOptions *options);

/* family.c */
extern size_t FamilySize(const Cast *cast);
extern int MaxDeliveries(const Cast *cast);
extern void FamilyInit(Family *family, const Cast *cast, void *memory);
extern void FamilyCopy(Family *to, const Family *from);
extern size_t FamilyEncodedSizeLimit(const Cast *cast);
extern size_t FamilyEncode(const Family *family, uint8_t *bytes);
extern bool FamilyDecode(Family *family, const uint8_t *bytes);

/* choices.c, moves.c */
extern int ListMoves(const Family *family, Move *moves);
extern void MakeMove(Family *family, const Family *before, Move move);

/* children.c */
extern int ItemCount(const StepPlan *step);
extern int UnmetItems(const World *parent, int step);
extern bool ChildrenMayBeReplaced(const World *parent, int step);
extern void PostDecision(World *world, const Event *event, const Decision *decision);
extern void DeliverNext(Family *family, const Family *before);
extern void DropIdleDeliveries(Family *family);
extern void PassLimits(World *parent, Micros from, Micros to);

/* family_promises.c */
extern bool ChildEffectStands(const World *parent, int step);
extern bool ChildEffectIsOwed(const World *parent, int step);
extern bool ChildrenAreInForce(const World *parent, int step);
extern void CheckAncestors(World *world);
extern void CheckChildren(World *parent, int step);

/* restores.c */
extern void TakeBackup(Family *family);
extern void RestoreBackup(Family *family);
extern bool WasSent(const World *world, int first);
extern bool WasSentBefore(const World *world, int step);
extern void ReconcileWorld(World *world);
extern bool IsReconciled(const Family *family);
extern void ActivateMember(Family *family, const Family *before);

/* endings.c */
extern bool FamilyIsAtRest(const Family *family);
extern bool FamilyIsFinished(const Family *family);
extern bool IsEnding(const Family *family);
extern void ReadEnding(const Family *family, Ending *ending);

/* story.c */
#define LINE_SIZE 512
extern void DescribeMove(const Family *earlier, Move move, const Family *later, char line[LINE_SIZE]);

/* The next place, after a saga's or a child's, for a child of that saga's step. Or NULL. */
static inline World *NextChild(const World *parent, int step, const World *previous)
{
    const Family *family = parent->family;
    int member = previous == NULL ? parent->role->member + 1 : previous->role->end;

    while (member < parent->role->end && family->cast->roles[member].step != step)
        member = family->cast->roles[member].end;
    return member < parent->role->end ? &family->members[member] : NULL;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares the child */
#define FOR_EACH_CHILD(child, parent, step)                                                                  \
    for (World *child = NextChild(parent, step, NULL); (child) != NULL;                                      \
         (child) = NextChild(parent, step, child))
/* NOLINTEND(bugprone-macro-parentheses) */

static inline World *ParentOf(const World *world)
{
    return world->role->parent == NOBODY ? NULL : &world->family->members[world->role->parent];
}

static inline Era EraOf(const World *world)
{
    return world->family->shared->era;
}

/* Until the last saga has been activated. */
static inline bool IsInactive(const World *world)
{
    return EraOf(world) == ERA_INACTIVE || EraOf(world) == ERA_ACTIVATING;
}
