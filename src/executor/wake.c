/*
 * A waiter holds a shared lock named after each queue or saga, as a
 * registration, and sleeps on its latch. After committing, a producer looks up
 * who holds that lock and sets their latches. Unlike NOTIFY this takes no
 * global lock at commit, and leaves nothing in the session.
 */
#include "executor/wake.h"

#include "access/twophase.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/latch.h"
#include "storage/lock.h"
#include "utils/memutils.h"

#include "pg/compat.h"
#include "pg/engine.h"
#include "storage/activation.h"
#include "storage/queues.h"
#include "storage/waiting.h"

/* Queues share so many lock names, and sagas the rest. Sharing one only causes a spare wake-up. */
#define QUEUE_CHANNELS 4096
#define CHANNELS (PG_UINT16_MAX + 1)
#define ADVISORY_KEY 0x53414741 /* "SAGA" */
#define ADVISORY_SPACE 0x5347   /* pg_advisory_lock() uses 1 and 2 */
#define NAP_MS 50

/* Each channel is listed once, so a transaction of any size has room. */
static uint16 ChannelsToWake[CHANNELS];
static bool IsListed[CHANNELS];
static int ChannelCount;
static MemoryContext WakeContext;
static bool LastWaitWasInVain;

static uint32 HashOf(const char *name)
{
    return hash_bytes((const unsigned char *)name, (int)strlen(name));
}

static uint32 ChannelOf(const char *queue)
{
    return HashOf(queue) % QUEUE_CHANNELS;
}

static uint32 ChannelOfSaga(const char *sagaId)
{
    return QUEUE_CHANNELS + HashOf(sagaId) % (CHANNELS - QUEUE_CHANNELS);
}

static LOCKTAG TagOf(uint32 channel)
{
    LOCKTAG tag;

    SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, ADVISORY_KEY, channel, ADVISORY_SPACE);
    return tag;
}

static void WakeWaiters(uint32 channel)
{
    LOCKTAG tag = TagOf(channel);

    /* It counts holders too, and unlike listing them costs the same with any max_connections. */
    if (LockWaiterCount(&tag) == 0)
        return;

    MemoryContext previous = MemoryContextSwitchTo(WakeContext);
    int count;
    VirtualTransactionId *waiters = GetLockConflicts(&tag, ExclusiveLock, &count);

    for (int i = 0; i < count; i++) {
        PGPROC *process = ProcessOfTransaction(waiters[i]);

        if (process != NULL)
            SetLatch(&process->procLatch);
    }
    MemoryContextSwitchTo(previous);
    MemoryContextReset(WakeContext);
}

static void OnTransactionEvent(XactEvent event, void *argument pg_attribute_unused())
{
    if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT && event != XACT_EVENT_PREPARE)
        return;
    for (int i = 0; i < ChannelCount; i++) {
        IsListed[ChannelsToWake[i]] = false;
        if (event == XACT_EVENT_COMMIT)
            WakeWaiters(ChannelsToWake[i]);
    }
    ChannelCount = 0;
}

static void ListChannel(uint32 channel)
{
    /* An error after the commit is a PANIC, so the memory for the list of waiters is set aside now. */
    if (WakeContext == NULL) {
        Size size = MAXALIGN(sizeof(VirtualTransactionId) * (MaxBackends + max_prepared_xacts + 1) +
                             ALLOCSET_SMALL_INITSIZE);

        WakeContext = GenerationContextCreate(TopMemoryContext, "saga_ext wake", size, size, 16 * size);
        RegisterXactCallback(OnTransactionEvent, NULL);
    }
    if (!IsListed[channel])
        ChannelsToWake[ChannelCount++] = (uint16)channel;
    IsListed[channel] = true;
}

void WakeAtCommit(const char *queue)
{
    ListChannel(ChannelOf(queue));
}

void WakeWatchersAtCommit(const char *sagaId)
{
    ListChannel(ChannelOfSaga(sagaId));
}

void WatchSaga(const char *sagaId)
{
    LOCKTAG tag = TagOf(ChannelOfSaga(sagaId));

    (void)LockAcquire(&tag, ShareLock, false, false);
}

void UnwatchSaga(const char *sagaId)
{
    LOCKTAG tag = TagOf(ChannelOfSaga(sagaId));

    LockRelease(&tag, ShareLock, false);
}

void NoteFruitfulClaim(void)
{
    LastWaitWasInVain = false;
}

static TimestampTz EarliestDueIn(char *const *queues, int count, TimestampTz now)
{
    TimestampTz earliest = DT_NOEND;

    for (int i = 0; i < 2 * count && earliest > now; i++) {
        TimestampTz due =
            QueueIsPaused(queues[i / 2]) ? DT_NOEND : EarliestDue((QueuePart){queues[i / 2], i % 2}, now);

        earliest = Min(earliest, due);
    }
    return earliest;
}

bool SleepFor(int64 micros)
{
    long milliseconds = (long)Min((micros + 999) / 1000, PG_INT32_MAX);
    int events =
        WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, milliseconds, PG_WAIT_EXTENSION);

    ResetLatch(MyLatch);
    CHECK_FOR_INTERRUPTS();
    return (events & WL_LATCH_SET) != 0;
}

static bool SleepUntilDue(char *const *queues, int count, int64 maxWait)
{
    TimestampTz end = EngineNow() + maxWait;
    bool hasSlept = false;

    ResetLatch(MyLatch);
    for (;;) {
        TimestampTz now = EngineNow();
        TimestampTz due = DatabaseIsActive() ? EarliestDueIn(queues, count, now) : DT_NOEND;

        if (due <= now) {
            /* Work that another transaction keeps locked looks due; without a nap the worker would spin. */
            if (!hasSlept && LastWaitWasInVain)
                SleepFor(Min(maxWait, (int64)NAP_MS * 1000));
            LastWaitWasInVain = true;
            return true;
        }
        LastWaitWasInVain = false;
        if (now >= end)
            return false;

        int64 sleep = Min(due, end) - now;

        for (int i = 0; i < 2 * count && DatabaseIsActive(); i++) {
            if (!QueueIsPaused(queues[i / 2]))
                sleep = Min(sleep, QueueHeadHidesFor((QueuePart){queues[i / 2], i % 2}));
        }
        if (!SleepFor(sleep) && due > end && now + sleep == end)
            return false;
        hasSlept = true;
    }
}

bool WaitForWork(char *const *queues, int count, int64 maxWait)
{
    for (int i = 0; i < count; i++) {
        LOCKTAG tag = TagOf(ChannelOf(queues[i]));

        (void)LockAcquire(&tag, ShareLock, false, false);
    }

    bool mayHaveWork = SleepUntilDue(queues, count, maxWait);

    for (int i = 0; i < count; i++) {
        LOCKTAG tag = TagOf(ChannelOf(queues[i]));

        LockRelease(&tag, ShareLock, false);
    }
    return mayHaveWork;
}
