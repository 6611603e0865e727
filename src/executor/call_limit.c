/* Bounds the time that a sweep gives to function steps, together and each. */
#include "executor/sweep.h"

#include <signal.h>

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/timeout.h"

#define CALL_LIMIT (30 * USECS_PER_SEC)

static TimeoutId Timeout = MAX_TIMEOUTS;
static volatile sig_atomic_t IsReached;

/* A statement_timeout would end the whole sweep and record nothing, so a call is cut off before it. */
static int64 TimeForCall(TimestampTz now)
{
    if (!get_timeout_active(STATEMENT_TIMEOUT))
        return CALL_LIMIT;

    TimestampTz end = get_timeout_finish_time(STATEMENT_TIMEOUT);
    int64 whole = end - get_timeout_start_time(STATEMENT_TIMEOUT);
    int64 left = Min(end - whole / 5 - now, CALL_LIMIT);

    /* Being cut off costs an attempt, which is not fair to a call that hardly had time. */
    return left >= Min(whole, CALL_LIMIT) / 4 ? left : 0;
}

int64 SweepCallLimit(Sweep *sweep, const Batch *batch)
{
    TimestampTz now = GetCurrentTimestamp();

    if (sweep->callsUntil == 0 || (sweep->calls > 0 && (now >= sweep->callsUntil || BatchIsFull(batch))))
        return 0;

    int64 limit = TimeForCall(now);

    sweep->calls += limit > 0;
    return limit;
}

static void OnTimeout(void)
{
    IsReached = QueryCancelPending = InterruptPending = true;
    SetLatch(MyLatch);
}

void CallLimitStart(int64 micros)
{
    if (Timeout == MAX_TIMEOUTS)
        Timeout = RegisterTimeout(USER_TIMEOUT, OnTimeout);
    IsReached = false;
    enable_timeout_at(Timeout, GetCurrentTimestamp() + micros);
}

bool CallLimitStop(void)
{
    disable_timeout(Timeout, false);
    /* The function may have returned before it noticed. */
    if (IsReached)
        QueryCancelPending = false;
    return IsReached;
}
