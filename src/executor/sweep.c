/* Finds the timers, leases and holds that are due. */
#include "executor/sweep.h"

#include "lib/qunique.h"

#include "pg/engine.h"
#include "storage/queues.h"
#include "storage/activation.h"

#define MAX_PAGE 1000

void SweepBegin(Sweep *sweep)
{
    *sweep = (Sweep){.context = sweep->context,
                     .searchPath = sweep->searchPath,
                     .endsTransaction = sweep->endsTransaction,
                     .hasTimedOutOnLock = sweep->hasTimedOutOnLock && sweep->hasLeftWork,
                     .dueBy = EngineNow(),
                     .position = DT_NOBEGIN};
}

/* A saga that is passed over stays due, and must not be found again. */
static void MovePast(Sweep *sweep, const DueSaga *due, int count)
{
    TimestampTz last = due[count - 1].dueAt;
    MemoryContext previous = MemoryContextSwitchTo(sweep->context);

    if (last != sweep->position) {
        list_free_deep(sweep->tried);
        sweep->tried = NIL;
        sweep->position = last;
    }
    for (int i = 0; i < count; i++) {
        if (due[i].dueAt == last)
            sweep->tried = lappend(sweep->tried, pstrdup(due[i].id));
    }
    MemoryContextSwitchTo(previous);
}

static int SweepInIdOrder(Sweep *sweep, char **ids, int count, int limit)
{
    sweep->room = limit;
    qsort(ids, count, sizeof(char *), pg_qsort_strcmp);
    return SweepSagas(sweep, ids, (int)qunique(ids, count, sizeof(char *), pg_qsort_strcmp));
}

int SweepTimers(Sweep *sweep, int page, int limit)
{
    int changed = -1;
    Engine engine = EngineEnter();
    DueSaga *due = palloc(sizeof(DueSaga) * page);
    int count = SweepIsOutOfTime() || !DatabaseIsActive()
                    ? 0
                    : FindDueSagas(sweep->position, sweep->dueBy, sweep->tried, page, due);
    char **ids = palloc(sizeof(char *) * count);

    for (int i = 0; i < count; i++)
        ids[i] = due[i].id;
    if (count > 0) {
        MovePast(sweep, due, count);
        changed = SweepInIdOrder(sweep, ids, count, limit);
    }
    EngineLeave(&engine);
    return changed;
}

int SweepCalls(Sweep *sweep, int first, int count)
{
    Engine engine = EngineEnter();

    char **ids = palloc(sizeof(char *) * count);

    for (int i = 0; i < count; i++)
        ids[i] = list_nth(sweep->postponed, first + i);

    int changed = SweepInIdOrder(sweep, ids, count, count);

    EngineLeave(&engine);
    return changed;
}

int SweepHolds(int limit)
{
    PendingStock stock = {0};
    Engine engine = EngineEnter();
    int expired = ExpireHolds(&stock, limit);

    StockWrite(&stock);
    if (DatabaseIsActive())
        NoteSweep(EngineNow());
    EngineLeave(&engine);
    return expired;
}

/* A saga that is locked, or woke with nothing to do, does not count. */
int SweepSome(int limit, bool endsTransaction)
{
    Sweep sweep = {.context = CurrentMemoryContext, .endsTransaction = endsTransaction};
    int changed = 0;

    SweepBegin(&sweep);
    for (int room = limit, page = limit; room > 0;) {
        int more = SweepTimers(&sweep, page, room);

        if (more < 0)
            break;
        changed += more;
        room = limit - changed - list_length(sweep.postponed);
        /* Pages grow while they yield nothing, so that a small limit gets past many locked sagas. */
        page = Max(room, more == 0 ? Min(2 * page, MAX_PAGE) : 0);
    }
    sweep.callsUntil = GetCurrentTimestamp() + CALLS_BUDGET;
    if (sweep.postponed != NIL)
        changed += SweepCalls(&sweep, 0, list_length(sweep.postponed));
    /* After the sagas, which may wait for stock. */
    return changed + SweepHolds(limit - changed);
}
