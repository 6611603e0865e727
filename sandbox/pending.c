/* Work that a provider decides later: after the fault's `ms`, or when told to through /settle. */
#include "sandbox.h"

#include <sys/queue.h>

struct pending {
    LIST_ENTRY(pending) link;
    void (*settle)(json_t *object, bool succeed);
    json_t *object; /* NULL once settled */
    char *saga_id;
    bool succeed;
    bool timed; /* its timer frees it */
};

static LIST_HEAD(, pending) unsettled;

static void decide(struct pending *pending, bool succeed)
{
    LIST_REMOVE(pending, link);
    pending->settle(pending->object, succeed);
    json_decref(pending->object);
    pending->object = NULL;
    free(pending->saga_id);
}

static void fire(void *argument)
{
    struct pending *pending = argument;

    if (pending->object)
        decide(pending, pending->succeed);
    free(pending);
}

void pending_add(const struct call *call, void (*settle)(json_t *object, bool succeed), json_t *object)
{
    struct pending *pending = must(malloc(sizeof *pending));

    *pending = (struct pending){.settle = settle,
                                .object = json_incref(object),
                                .saga_id = format("%s", call->saga_id),
                                .succeed = !json_is_false(json_object_get(call->fault, "succeed")),
                                .timed = json_object_get(call->fault, "ms") != NULL};
    LIST_INSERT_HEAD(&unsettled, pending, link);
    if (pending->timed)
        timer_add(number_of(call->fault, "ms"), fire, pending);
}

int pending_settle(const char *saga_id, bool succeed)
{
    int count = 0;

    for (struct pending *pending = LIST_FIRST(&unsettled), *next; pending; pending = next) {
        next = LIST_NEXT(pending, link);
        if (*saga_id && !same(saga_id, pending->saga_id))
            continue;
        decide(pending, succeed);
        if (!pending->timed)
            free(pending);
        count++;
    }
    return count;
}
