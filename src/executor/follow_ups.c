/* Locks a family by its root, and runs what its members have to say to each other. */
#include "executor/family.h"

#include "miscadmin.h"

#include "pg/catalog.h"

static const char *RootOf(const LockedSaga *locked)
{
    return locked->link != NULL ? locked->link->rootId : locked->row.id;
}

/* Sagas without a family are locked along with the roots, so that all of those are taken in one order. */
void LockRoots(Batch *batch)
{
    List *ids = NIL;
    Batch roots;

    for (int i = 0; i < batch->count; i++) {
        if (strstr(batch->sagas[i].row.id, CHILD_SEPARATOR) != NULL)
            ids = lappend(ids, unconstify(char *, batch->sagas[i].row.id));
    }
    if (ids == NIL)
        return;
    foreach_ptr (const ChildLink, link, FindChildLinks(ids))
        FindInBatch(batch, link->id)->link = link;
    if (batch->isFollowUp)
        return;

    ids = NIL;
    for (int i = 0; i < batch->count; i++)
        ids = lappend(ids, unconstify(char *, RootOf(&batch->sagas[i])));
    list_sort(ids, CompareStrings);
    BatchBegin(&roots, batch->count, batch->options);
    foreach_ptr (const char, id, ids) {
        if (roots.count == 0 || strcmp(roots.sagas[roots.count - 1].row.id, id) != 0)
            roots.sagas[roots.count++].row.id = id;
    }
    LockBatch(&roots);
    for (int i = 0; i < batch->count; i++)
        batch->sagas[i].isBusy = FindInBatch(&roots, RootOf(&batch->sagas[i]))->isBusy;
}

Request *AddFollowUp(List **list, const char *sagaId, const ChildLink *link, Event event)
{
    Request *request = palloc(sizeof(Request));

    *request = (Request){.event = event, .sagaId = sagaId, .link = link};
    *list = lappend(*list, request);
    return request;
}

/* A directive comes with its parent's id. */
static List *AddressChildren(const List *moves)
{
    List *addressed = NIL;

    foreach_ptr (Request, move, moves) {
        if (move->event.kind != EVENT_DIRECTIVE) {
            addressed = lappend(addressed, move);
            continue;
        }
        foreach_ptr (const ChildLink, link, FindChildren(move->sagaId, move->event.step, true))
            AddFollowUp(&addressed, link->id, link, move->event);
    }
    return addressed;
}

/* The caller's own sagas answer for their families. */
static void PassOnRefusal(const Batch *first, const char *rootId, Problem *problem)
{
    foreach_ptr (const Refusal, known, *first->options.refusals) {
        if (strcmp(RootOf(FindInBatch(first, known->sagaId)), rootId) == 0)
            return;
    }
    for (const LockedSaga *locked = first->sagas; locked < first->sagas + first->count; locked++) {
        if (strcmp(RootOf(locked), rootId) != 0)
            continue;

        Refusal *own = palloc(sizeof(Refusal));

        *own = (Refusal){.sagaId = locked->row.id, .problem = problem};
        *first->options.refusals = lappend(*first->options.refusals, own);
    }
}

static int CompareRefusals(const ListCell *left, const ListCell *right)
{
    return strcmp(((const Refusal *)lfirst(left))->sagaId, ((const Refusal *)lfirst(right))->sagaId);
}

/* Under its root's lock, only a saga's business row can be busy. It is no lost race, which would end the
 * call. */
static void PassOnBusyRow(const Batch *first, const Request *request)
{
    Problem *problem = MakeProblem(ERRCODE_OBJECT_IN_USE, NULL, NULL, "%s", request->problem->message);

    if (first->options.refusals == NULL)
        RaiseIfProblem(problem);
    else
        PassOnRefusal(first, request->link->rootId, problem);
}

static void PassOnAnswer(const Request *request)
{
    Request *origin = request->origin;
    bool isDeclined =
        request->disposition == DISPOSITION_TOO_LATE || request->disposition == DISPOSITION_REFUSED;

    RaiseIfProblem(request->problem);
    if (origin == NULL || !isDeclined || origin->refusal != NULL)
        return;
    origin->disposition = request->disposition;
    origin->refusal = psprintf("Child \"%s\": %s", request->sagaId, request->refusal);
}

static bool IsRefused(const Batch *first)
{
    return first->options.refusals != NULL && *first->options.refusals != NIL;
}

static void RunRound(const Batch *first, const List *list, void (*run)(Batch *, Request **, int),
                     FollowUps *next)
{
    if (list == NIL || IsRefused(first))
        return;

    int count = list_length(list);
    Request *requests = palloc(sizeof(Request) * count);
    List *refusals = NIL;
    Batch batch;

    for (int i = 0; i < count; i++)
        requests[i] = *(Request *)list_nth(list, i);

    Request **sorted = RequestsInIdOrder(requests, &count);

    BatchBegin(&batch, count,
               (CallOptions){.skipsLocked = first->options.skipsLocked,
                             .givesWay = first->options.givesWay,
                             .lockedSkus = first->options.lockedSkus,
                             .amendedSkus = first->options.amendedSkus,
                             .endsTransaction = first->options.endsTransaction,
                             .refusals = first->options.refusals != NULL ? &refusals : NULL});
    batch.isFollowUp = true;
    batch.sweep = first->sweep;
    batch.memoryLimit = SIZE_MAX;
    run(&batch, sorted, count);
    for (int i = 0; i < list_length(list); i++) {
        if (requests[i].isRefused)
            PassOnBusyRow(first, &requests[i]);
        else
            PassOnAnswer(&requests[i]);
    }
    foreach_ptr (const Refusal, refusal, refusals)
        PassOnRefusal(first, RootOf(FindInBatch(&batch, refusal->sagaId)), refusal->problem);
    if (IsRefused(first))
        list_sort(*first->options.refusals, CompareRefusals);
    next->starts = list_concat(next->starts, batch.followUps.starts);
    next->moves = list_concat(next->moves, batch.followUps.moves);
}

/* The caller is told where its saga stands after its family has had its say. */
static void AnswerAgain(const LockedSaga *locked)
{
    Request *last = locked->requests.answered;

    if (last != NULL && (locked->link != NULL || locked->definition->row.childIds != NIL)) {
        SagaRow row = FindSaga(locked->row.id, false);

        AnswerRequest(last, &row);
    }
}

/* First in, first out, so that no directive overtakes an earlier one. */
void RunFollowUps(Batch *batch)
{
    FollowUps round = batch->followUps;

    while (round.starts != NIL || round.moves != NIL) {
        FollowUps next = {0};

        CHECK_FOR_INTERRUPTS();
        RunRound(batch, round.starts, StartChildren, &next);
        RunRound(batch, AddressChildren(round.moves), MoveBatch, &next);
        round = next;
    }
    for (int i = 0; i < batch->count; i++)
        AnswerAgain(&batch->sagas[i]);
}
