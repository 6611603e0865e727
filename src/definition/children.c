/* The definitions that saga steps run. A version pins its children, so no chain of them can loop. */
#include "postgres.h"

#include "definition/definition.h"
#include "definition/reader.h"

#define MAX_GENERATIONS 3 /* below the root */

const Definition *ChildDefinition(const Definition *parent, int step, int alternative)
{
    int place = alternative;

    if (parent->row.id == 0)
        return LatestDefinition(list_nth(parent->specs[step].children, alternative));
    for (int earlier = 0; earlier < step; earlier++)
        place += list_length(parent->specs[earlier].children);
    return DefinitionById(list_nth_int(parent->row.childIds, place));
}

static int GenerationsBelow(const Definition *definition)
{
    int most = 0;
    ListCell *cell;

    foreach (cell, definition->row.childIds) {
        int generations = 1 + GenerationsBelow(DefinitionById(lfirst_int(cell)));

        most = Max(most, generations);
    }
    return most;
}

static int32 PinChild(const StepPlan *step, const char *name)
{
    Reader reader = {.place = psprintf("step \"%s\"", step->name)};
    const Definition *child = LatestDefinition(name);

    if (child == NULL)
        RefuseKey(&reader, "saga", psprintf("definition \"%s\" does not exist", Excerpt(name)),
                  "Define each child before its parent.");
    if (step->hasUndo && child->plan.pivot != NO_STEP)
        RefuseKey(&reader, "saga",
                  psprintf("child \"%s\" has a pivot, \"%s\", but the parent may still turn back after it",
                           name, child->plan.steps[child->plan.pivot].name),
                  "Make this step the parent's pivot, or give each of the child's steps an undo.");
    if (GenerationsBelow(child) >= MAX_GENERATIONS)
        RefuseKey(&reader, "saga",
                  psprintf("child \"%s\" would nest sagas more than %d deep", name, MAX_GENERATIONS), NULL);
    return child->row.id;
}

List *PinChildren(const Definition *draft)
{
    List *ids = NIL;

    for (int step = 0; step < draft->plan.stepCount; step++) {
        foreach_ptr (const char, name, draft->specs[step].children)
            ids = lappend_int(ids, PinChild(&draft->plan.steps[step], name));
    }
    return ids;
}
