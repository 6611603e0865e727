/* Bounds the time that a sweep gives to users' code: function steps, and the triggers of business rows. */
#include "executor/sweep.h"

#include <signal.h>

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/timeout.h"

#include "pg/errors.h"

#define CALL_LIMIT (30 * USECS_PER_SEC)

static TimeoutId Timeout = MAX_TIMEOUTS;
static volatile sig_atomic_t IsReached;

/* Without a statement_timeout, any that is long enough not to matter. */
static int64 StatementTime(void)
{
    if (!get_timeout_active(STATEMENT_TIMEOUT))
        return USECS_PER_DAY;
    return get_timeout_finish_time(STATEMENT_TIMEOUT) - get_timeout_start_time(STATEMENT_TIMEOUT);
}

/* A statement_timeout would end the whole sweep and record nothing, so users' code is cut off before it. */
static int64 TimeLeft(void)
{
    if (!get_timeout_active(STATEMENT_TIMEOUT))
        return USECS_PER_DAY;
    return get_timeout_finish_time(STATEMENT_TIMEOUT) - GetCurrentTimestamp();
}

static int64 ShortTime(void)
{
    return Min(StatementTime() / 10, USECS_PER_SEC);
}

bool SweepIsOutOfTime(void)
{
    return TimeLeft() <= ShortTime();
}

static int64 TimeForCall(void)
{
    int64 left = Min(TimeLeft() - StatementTime() / 5, CALL_LIMIT);

    /* Being cut off costs an attempt, which is not fair to a call that hardly had time. */
    return left >= Min(StatementTime(), CALL_LIMIT) / 4 ? left : 0;
}

int64 SweepCallLimit(Sweep *sweep, const Batch *batch)
{
    TimestampTz now = GetCurrentTimestamp();

    if (sweep->callsUntil == 0 || (sweep->calls > 0 && (now >= sweep->callsUntil || BatchIsFull(batch))))
        return 0;

    int64 limit = TimeForCall();

    sweep->calls += limit > 0;
    return limit;
}

static void OnTimeout(void)
{
    IsReached = QueryCancelPending = InterruptPending = true;
    SetLatch(MyLatch);
}

ErrorData *TryWithin(int64 micros, bool (*work)(void *), void *argument, bool *wasCutOff)
{
    ErrorData *volatile error = NULL;

    if (Timeout == MAX_TIMEOUTS)
        Timeout = RegisterTimeout(USER_TIMEOUT, OnTimeout);
    IsReached = false;
    enable_timeout_at(Timeout, GetCurrentTimestamp() + micros);
    PG_TRY();
    {
        error = TryEverything(work, argument);
    }
    PG_FINALLY();
    {
        disable_timeout(Timeout, false);
        /* The work may have ended before it noticed. */
        if (IsReached)
            QueryCancelPending = false;
    }
    PG_END_TRY();
    *wasCutOff = IsReached && error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED;
    return error;
}

/* Only a saga that had all of its time to itself gets an error that halts it. */
void SweepWriteStates(StateWrites writes, bool isAlone)
{
    int64 wanted = isAlone ? Min(StatementTime() / 2, CALL_LIMIT) : ShortTime();
    int64 limit = Max(Min(wanted, TimeLeft() - ShortTime()), ShortTime() / 2);
    bool wasCutOff;
    ErrorData *error = TryWithin(limit, AttachWriteStatesWork, &writes, &wasCutOff);

    if (wasCutOff)
        ereport(ERROR,
                errcode(isAlone && limit == wanted ? ERRCODE_PROGRAM_LIMIT_EXCEEDED : ERRCODE_QUERY_CANCELED),
                errmsg("the sweep cancelled the write to the business row after %.1f seconds",
                       (double)limit / USECS_PER_SEC));
    if (error != NULL)
        ReThrowError(error);
}
