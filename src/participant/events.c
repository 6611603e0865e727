/*
 * Relays read in id order, but an id is drawn long before its commit. So a
 * transaction that emitted takes its keys' locks just before it commits, and
 * draws new ids if another has overtaken it. Until then emitters never wait.
 */
#include "participant/events.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/array.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "pg/engine.h"
#include "storage/activation.h"

#define EVENT_LEASE (30 * USECS_PER_SEC)

/* Keys share this many locks, so that no transaction can fill the lock table. */
#define KEY_LOCKS 1024

/* Kinds of advisory lock. SQL can take only 1 and 2, so no application meets these. */
#define LOCK_KIND_KEY 0x5345
#define LOCK_KIND_TOPIC 0x5346

/* What this transaction has emitted. */
static ArrayBuildState *emittedIds;
static Bitmapset *keyLocks;

static uint32 HashText(const char *string)
{
    return hash_bytes((const unsigned char *)string, (int)strlen(string));
}

static bool LockForTransaction(uint16 kind, uint32 number, bool waits)
{
    LOCKTAG tag;

    SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, 0, number, kind);
    return LockAcquire(&tag, ExclusiveLock, false, !waits) != LOCKACQUIRE_NOT_AVAIL;
}

static void PutInCommitOrder(void)
{
    if (!EventsExist())
        return;

    for (int lock = -1; (lock = bms_next_member(keyLocks, lock)) >= 0;)
        LockForTransaction(LOCK_KIND_KEY, lock, true);

    PushActiveSnapshot(GetTransactionSnapshot());
    Engine engine = EngineEnter();
    int64 *ids = palloc(sizeof(int64) * emittedIds->nelems);

    for (int i = 0; i < emittedIds->nelems; i++)
        ids[i] = DatumGetInt64(emittedIds->dvalues[i]);
    RenumberIfOvertaken(ids, emittedIds->nelems);
    EngineLeave(&engine);
    PopActiveSnapshot();
}

static void AtTransactionEvent(XactEvent event, void *argument pg_attribute_unused())
{
    if (keyLocks && (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE))
        PutInCommitOrder();
    emittedIds = NULL;
    keyLocks = NULL;
}

void EmitEvent(const char *topic, const char *key, const Jsonb *payload, const Jsonb *headers)
{
    static bool isRegistered;

    if (!isRegistered) {
        RegisterXactCallback(AtTransactionEvent, NULL);
        isRegistered = true;
    }

    int64 id = InsertEvent(topic, key, payload, headers, EngineNow());

    emittedIds = accumArrayResult(emittedIds, Int64GetDatum(id), false, INT8OID, TopTransactionContext);
}

void OrderKeyAtCommit(const char *topic, const char *key)
{
    MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

    keyLocks = bms_add_member(keyLocks, (int)(hash_combine(HashText(topic), HashText(key)) % KEY_LOCKS));
    MemoryContextSwitchTo(caller);
}

OutgoingEvent *ClaimEvents(char **topics, int topicCount, int maxCount, int *count)
{
    int64 *ids = palloc(sizeof(int64) * maxCount);
    int lockedCount = 0;

    *count = 0;
    if (!DatabaseIsActive())
        return NULL;

    /* Leases that are not committed yet cannot be seen, so such a topic is passed over. */
    for (int i = 0; i < topicCount; i++)
        if (LockForTransaction(LOCK_KIND_TOPIC, HashText(topics[i]), false))
            topics[lockedCount++] = topics[i];

    TimestampTz now = EngineNow();

    *count = FindFreeEvents(topics, lockedCount, now, maxCount, ids);
    return LeaseEvents(ids, count, now + EVENT_LEASE);
}
