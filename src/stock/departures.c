#include "stock/departures.h"

#include "access/xact.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "pg/catalog.h"
#include "pg/engine.h"
#include "pg/problem.h"
#include "storage/counts.h"

typedef struct SkuDepartures {
    char sku[MAX_ID_BYTES + 1];
    List *departures;
} SkuDepartures;

typedef struct Reading {
    MemoryContext memory;
    Snapshot snapshot;
    TimestampTz beganAt;
    HTAB *skus;        /* NULL until a count needs the open orders */
    TimestampTz since; /* it has the sagas that finished after this */

    /* It is good while these stay the same. */
    TimestampTz statementStart;
    char *timeShift;
    uint64 callsEnded;
    SubTransactionId subtransaction;
} Reading;

static Reading *Current;

static void EndReading(void)
{
    Reading *reading = Current;

    if (reading == NULL)
        return;
    Current = NULL;
    UnregisterSnapshotFromOwner(reading->snapshot, TopTransactionResourceOwner);
    MemoryContextDelete(reading->memory);
}

static void OnTransactionEvent(XactEvent event pg_attribute_unused(), void *argument pg_attribute_unused())
{
    EndReading();
}

/* What it read may have been rolled back. */
static void OnSubtransactionEvent(SubXactEvent event, SubTransactionId id,
                                  SubTransactionId parent pg_attribute_unused(),
                                  void *argument pg_attribute_unused())
{
    if (event == SUBXACT_EVENT_ABORT_SUB && Current != NULL && id <= Current->subtransaction)
        EndReading();
}

static const char *TimeShiftSetting(void)
{
    return GetConfigOption("saga.time_shift", false, false);
}

/* Any other call in between may have moved a saga. */
static bool IsGood(const Reading *reading)
{
    return reading->statementStart == GetCurrentStatementStartTimestamp() &&
           reading->callsEnded + 1 >= EngineCallsEnded && strcmp(reading->timeShift, TimeShiftSetting()) == 0;
}

static Reading *NewReading(void)
{
    static bool isRegistered;

    if (!isRegistered) {
        RegisterXactCallback(OnTransactionEvent, NULL);
        RegisterSubXactCallback(OnSubtransactionEvent, NULL);
        isRegistered = true;
    }

    MemoryContext memory =
        AllocSetContextCreate(TopTransactionContext, "saga_ext departures", ALLOCSET_DEFAULT_SIZES);
    Reading *reading = MemoryContextAlloc(memory, sizeof(Reading));

    *reading = (Reading){.memory = memory,
                         .beganAt = EngineNow(),
                         .since = DT_NOEND,
                         .statementStart = GetCurrentStatementStartTimestamp(),
                         .timeShift = MemoryContextStrdup(memory, TimeShiftSetting()),
                         .subtransaction = GetCurrentSubTransactionId()};
    CommandCounterIncrement();
    reading->snapshot = RegisterSnapshotOnOwner(GetTransactionSnapshot(), TopTransactionResourceOwner);
    return reading;
}

TimestampTz BeginReading(void)
{
    if (Current != NULL && !IsGood(Current))
        EndReading();
    if (Current == NULL)
        Current = NewReading();
    Current->callsEnded = EngineCallsEnded;
    return Current->beganAt;
}

static void Remember(Reading *reading, const List *departures)
{
    MemoryContext previous = MemoryContextSwitchTo(reading->memory);

    if (reading->skus == NULL)
        reading->skus = TableByName(sizeof(SkuDepartures), reading->memory);
    foreach_ptr (const Departure, departure, departures) {
        bool isKnown;
        SkuDepartures *entry = hash_search(reading->skus, departure->sku, HASH_ENTER, &isKnown);
        Departure *kept = palloc(sizeof(Departure));

        *kept = *departure;
        kept->sku = entry->sku;
        entry->departures = lappend(isKnown ? entry->departures : NIL, kept);
    }
    MemoryContextSwitchTo(previous);
}

/* A saga that had finished by then had left, so only later ones are read, and each of them once. */
static const List *DeparturesSince(Reading *reading, const char *sku, TimestampTz asOf)
{
    if (reading->skus == NULL)
        Remember(reading, FindOpenDepartures(reading->snapshot));
    if (asOf < reading->since) {
        Remember(reading, FindFinishedDepartures(reading->snapshot, asOf, reading->since));
        reading->since = asOf;
    }

    const SkuDepartures *entry = hash_search(reading->skus, sku, HASH_FIND, NULL);

    return entry == NULL ? NIL : entry->departures;
}

int64 UnitsGone(const char *sku, TimestampTz asOf)
{
    Sold sold = FindSold(Current->snapshot, sku);
    int64 gone = sold.confirmed;

    if (asOf < sold.purgedUntil)
        ereport(ERROR, errcode(ERRCODE_SAGA_STOCK), errmsg("the count of SKU \"%s\" is too old", sku),
                errdetail("Units left as late as %s, and their records have been purged.",
                          timestamptz_to_str(sold.purgedUntil)),
                errhint("Count it again."));
    if (gone == 0)
        return 0;
    foreach_ptr (const Departure, departure, DeparturesSince(Current, sku, asOf)) {
        if (departure->leftAt > asOf)
            gone -= departure->quantity;
    }
    return gone;
}
