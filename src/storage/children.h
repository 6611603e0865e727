/* The rows of saga.child, which tie a child to its parent. They never change. */
#pragma once

#include "pg/query.h"

#define CHILD_SEPARATOR "~>"

typedef struct ChildLink {
    const char *id;
    const char *parentId;
    const char *rootId;
    int step;
    int32 item;
    int32 number;      /* among its item's children, from 1 */
    int32 alternative; /* its place in the step's list of definitions */
} ChildLink;

extern void InsertChildLinks(const List *links);

/* Each gives a list of ChildLink. The first leaves out the ids that are no child's. */
extern List *FindChildLinks(const List *ids);
extern List *FindChildren(const char *parentId, int step, bool onlyUnfinished); /* by item and number */
extern List *FindDescendants(const char *rootId);

/* The ids of the versions that run some version of this definition as a child. */
extern List *FindParentDefinitionIds(const char *name);
