/* What the machine asks for between a parent and its children. */
#include "executor/family.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "executor/journal.h"
#include "pg/catalog.h"
#include "pg/digest.h"

#define KEPT_OF_LONG_ID 112

/*
 * Such as o-1~>parcels.0, and o-1~>parcels.0-2 for that item's next child. Like any id, it has at most 200
 * bytes. One that is cut carries the beginning of its root's digest, by which the proxy finds the shard.
 */
char *ChildId(const char *rootId, const char *parentId, const StepPlan *step, int item, int number)
{
    const char *tail =
        psprintf(CHILD_SEPARATOR "%s%s%s", step->name, step->hasEach ? psprintf(".%d", item) : "",
                 number > 1 ? psprintf("-%d", number) : "");
    int length = (int)strlen(parentId);
    char digests[25] = "";

    if (length + strlen(tail) <= MAX_ID_BYTES)
        return psprintf("%s%s", parentId, tail);
    hex_encode(Sha256(rootId), 4, digests);
    hex_encode(Sha256(parentId), 8, digests + 8);
    return psprintf("%.*s" CHILD_SEPARATOR "_%s%s", pg_mbcliplen(parentId, length, KEPT_OF_LONG_ID), parentId,
                    digests, tail);
}

/* A child that is started again after a restore must have the same effect ids, so its token is not random. */
static void AddChild(Batch *batch, LockedSaga *parent, ChildLink place, Jsonb *input, const ChildStart *start)
{
    ChildLink *link = palloc(sizeof(ChildLink));

    *link = place;
    link->parentId = parent->row.id;
    link->rootId = parent->link != NULL ? parent->link->rootId : parent->row.id;
    link->id = ChildId(link->rootId, parent->row.id, &parent->definition->plan.steps[place.step], place.item,
                       place.number);

    Request *request = AddFollowUp(&batch->followUps.starts, link->id, link,
                                   (Event){.kind = EVENT_START, .childStart = start});

    request->definitionId = ChildDefinition(parent->definition, place.step, place.alternative)->row.id;
    request->token = DigestAsNumber(Sha256(psprintf("%lld %s", (long long)parent->row.token, link->id)));
    request->data = input;
    request->meta = SagaMeta(parent);
}

bool ChildHasTurnedBack(const char *id)
{
    return ReadChild(id).saga.turnedBack;
}

static void StartItems(Batch *batch, LockedSaga *parent, Action action)
{
    const StepSpec *spec = &parent->definition->specs[action.step];
    List *inputs;
    const char *complaint = RenderChildInputs(spec, StepDocument(parent, spec, SagaInput(parent)), &inputs);
    const Problem *problem =
        complaint != NULL ? NULL : CheckChildInputs(parent->definition, action.step, parent->row.id, inputs);
    Decision decision;

    if (complaint != NULL || problem != NULL) {
        TellWith(batch, parent, action, (Event){.answer = ANSWER_BROKEN},
                 ErrorBody(complaint != NULL ? complaint : problem->message), &decision);
        return;
    }

    int known = list_length(inputs);
    const ItemsChildren *items = ChildrenByItem(parent, action.step, &known);
    Event answer = {.answer = ANSWER_DONE};

    for (int item = 0; item < list_length(inputs); item++)
        answer.count += items[item].succeeded == NULL;
    TellWith(batch, parent, action, answer, NULL, &decision);

    const ChildStart *start = CopyOf(&decision.childStart, sizeof(ChildStart));

    for (int item = 0; item < list_length(inputs); item++) {
        int32 number = items[item].latest == NULL ? 1 : items[item].latest->number + 1;

        if (items[item].succeeded == NULL)
            AddChild(batch, parent, (ChildLink){.step = action.step, .item = item, .number = number},
                     list_nth(inputs, item), start);
    }
}

void PerformForFamily(Batch *batch, LockedSaga *locked, Action action)
{
    Decision decision;

    if (action.kind == ACTION_START_CHILDREN) {
        StartItems(batch, locked, action);
        return;
    }
    if (action.kind == ACTION_COLLECT) {
        CollectChildren(batch, locked, action);
        return;
    }
    TellWith(batch, locked, action, (Event){.answer = ANSWER_DONE}, NULL, &decision);
    if (action.kind == ACTION_DIRECT_CHILDREN) {
        const Directive *directive =
            CopyOf(&locked->saga.steps[action.step].children.directive, sizeof(Directive));

        /* For all the step's children, of which some may be yet to start. */
        AddFollowUp(&batch->followUps.moves, locked->row.id, NULL,
                    (Event){.kind = EVENT_DIRECTIVE, .step = action.step, .directive = directive});
    } else if (locked->link == NULL) {
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("child saga \"%s\" has no parent", locked->row.id));
    } else {
        AddFollowUp(&batch->followUps.moves, locked->link->parentId, locked->link,
                    (Event){.kind = EVENT_NEWS,
                            .step = locked->link->step,
                            .news = CopyOf(&decision.news, sizeof(News))});
    }
}

/* The next alternative takes over the failed child's input, so that the other items cost nothing. */
void ApplyNews(Batch *batch, LockedSaga *parent, Request *request, Decision *decision)
{
    ChildLink next = *request->link;
    Event event = request->event;
    News news = *event.news;

    next.number++;
    next.alternative++;
    news.hasAlternative = next.alternative < list_length(parent->definition->specs[next.step].children);
    event.news = &news;
    request->note = request->link->id;
    Decide(batch, parent, event, request, NULL, decision);
    if (decision->startsChildren) {
        LockedSaga failed = ReadChild(request->link->id);

        AddChild(batch, parent, next, SagaInput(&failed), CopyOf(&decision->childStart, sizeof(ChildStart)));
    }
}
