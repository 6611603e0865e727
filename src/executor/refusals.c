/*
 * Business rows are written last, so a refusal comes when the whole batch is done. The batch is
 * then run again to learn which rows refuse, and once more without their sagas.
 */
#include "postgres.h"

#include "attach/attach.h"
#include "executor/requests.h"
#include "pg/errors.h"

typedef struct Attempt {
    Executor execute;
    Request *requests;
    int count;
    CallOptions options;
} Attempt;

static bool RunAttempt(void *argument)
{
    const Attempt *attempt = argument;

    attempt->execute(attempt->requests, attempt->count, attempt->options);
    return attempt->options.refusals == NULL || *attempt->options.refusals == NIL;
}

static int CompareIdWithRefusal(const void *id, const void *cell)
{
    return strcmp(id, ((const Refusal *)lfirst((const ListCell *)cell))->sagaId);
}

static void MarkRefused(Request *requests, int count, const List *refusals)
{
    for (int i = 0; i < count && refusals != NIL; i++) {
        if (requests[i].problem != NULL)
            continue;

        const ListCell *cell = bsearch(requests[i].sagaId, refusals->elements, list_length(refusals),
                                       sizeof(ListCell), CompareIdWithRefusal);

        if (cell != NULL) {
            requests[i].problem = ((const Refusal *)lfirst(cell))->problem;
            requests[i].isRefused = true;
        }
    }
}

void ExecuteDespiteRefusals(Executor execute, Request *requests, int count, CallOptions options)
{
    Attempt attempt = {.execute = execute, .requests = requests, .count = count, .options = options};
    Size size = sizeof(Request) * count;
    List *refusals = NIL;

    if (!AttachExists(NULL)) {
        execute(requests, count, options);
        return;
    }

    Request *unanswered = memcpy(palloc(size), requests, size);

    if (TryInSubtransaction(RunAttempt, &attempt) == NULL)
        return;
    attempt.options.refusals = &refusals;
    do {
        MarkRefused(unanswered, count, refusals);
        memcpy(requests, unanswered, size);
        refusals = NIL;

        ErrorData *error = TryInSubtransaction(RunAttempt, &attempt);

        if (error != NULL)
            ReThrowError(error);
    } while (refusals != NIL);
}
