/*
 * An event is "deep" if its key already had several when it came. A key thus has few events that are not
 * deep, and the deep ones have an index by key, in which a whole key can be passed over.
 *
 * The mark only chooses an index. Whatever it says, a claim meets a topic's events in the order of their
 * ids, so emitters and relays need no lock to agree on it. The indexes are read directly, since the
 * planner would take others for a table that one key has filled.
 */
#include "storage/events.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relscan.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "lib/binaryheap.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "pg/catalog.h"
#include "pg/problem.h"
#include "storage/definitions.h"

#define SHALLOW_EVENTS 16

#define NO_EVENT PG_INT64_MAX

typedef struct EventTable {
    Relation rows;
    Relation ofTopic; /* (topic, is_deep, id) */
    Relation deep;    /* (topic, key, id) WHERE is_deep */
    AttrNumber id;
    AttrNumber topic;
    AttrNumber key;
    AttrNumber leasedUntil;
    AttrNumber isDeep;
} EventTable;

typedef struct Event {
    int64 id; /* NO_EVENT at the end of a scan */
    TimestampTz leasedUntil;
    char key[MAX_ID_BYTES + 1];
} Event;

typedef struct Key {
    char name[MAX_ID_BYTES + 1];
    bool isBlocked;
} Key;

/*
 * One topic's events in the order of their ids. The deep ones come from a scan by id at first, which is the
 * cheaper way while few are blocked. Each blocked one pays for finding one more key that has deep events.
 * Once all those keys are known, the deep ones come from a merge of them, which a blocked key leaves.
 */
typedef struct TopicScan {
    const EventTable *table;
    Datum topic;
    HTAB *keys; /* those met so far */
    SysScanDesc shallowScan;
    SysScanDesc deepScan;
    Event shallow; /* the next of each scan */
    Event deep;
    List *deepKeys;     /* an Event for each, in the order of the keys */
    binaryheap *merged; /* the same, by id; NULL until all are known */
} TopicScan;

static AttrNumber ColumnNumber(Relation table, const char *name)
{
    int number = SPI_fnumber(RelationGetDescr(table), name);

    if (number <= 0)
        elog(ERROR, "table \"%s\" has no column \"%s\"", RelationGetRelationName(table), name);
    return (AttrNumber)number;
}

static Datum Column(Relation table, HeapTuple row, AttrNumber number)
{
    bool isNull;
    Datum value = heap_getattr(row, number, RelationGetDescr(table), &isNull);

    if (isNull)
        elog(ERROR, "column %d of an event is null", number);
    return value;
}

static void ReadNext(const EventTable *table, SysScanDesc scan, Event *event)
{
    HeapTuple row = systable_getnext_ordered(scan, ForwardScanDirection);

    event->id = NO_EVENT;
    if (row == NULL)
        return;
    event->id = DatumGetInt64(Column(table->rows, row, table->id));
    event->leasedUntil = DatumGetTimestampTz(Column(table->rows, row, table->leasedUntil));
    text_to_cstring_buffer((text *)DatumGetPointer(Column(table->rows, row, table->key)), event->key,
                           sizeof(event->key));
}

static SysScanDesc BeginById(const EventTable *table, Datum topic, bool isDeep)
{
    ScanKeyData conditions[2];

    ScanKeyInit(&conditions[0], table->topic, BTEqualStrategyNumber, F_TEXTEQ, topic);
    ScanKeyInit(&conditions[1], table->isDeep, BTEqualStrategyNumber, F_BOOLEQ, BoolGetDatum(isDeep));
    return systable_beginscan_ordered(table->rows, table->ofTopic, GetActiveSnapshot(), 2, conditions);
}

/* The key's first deep event after that id, or with NO_EVENT the first of the next key. */
static void ReadDeepAfter(const TopicScan *scan, const char *key, int64 id, Event *event)
{
    const EventTable *table = scan->table;
    text *keyText = cstring_to_text(key);
    bool isNextKey = id == NO_EVENT;
    ScanKeyData conditions[3];

    ScanKeyInit(&conditions[0], table->topic, BTEqualStrategyNumber, F_TEXTEQ, scan->topic);
    ScanKeyInit(&conditions[1], table->key, isNextKey ? BTGreaterStrategyNumber : BTEqualStrategyNumber,
                isNextKey ? F_TEXT_GT : F_TEXTEQ, PointerGetDatum(keyText));
    ScanKeyInit(&conditions[2], table->id, BTGreaterStrategyNumber, F_INT8GT, Int64GetDatum(id));

    SysScanDesc byKey = systable_beginscan_ordered(table->rows, table->deep, GetActiveSnapshot(),
                                                   isNextKey ? 2 : 3, conditions);

    ReadNext(table, byKey, event);
    systable_endscan_ordered(byKey);
    pfree(keyText);
}

static int CompareIds(const void *left, const void *right)
{
    return (*(const int64 *)left > *(const int64 *)right) - (*(const int64 *)left < *(const int64 *)right);
}

static int OldestFirst(Datum left, Datum right, void *argument pg_attribute_unused())
{
    return CompareIds(&((Event *)DatumGetPointer(right))->id, &((Event *)DatumGetPointer(left))->id);
}

/* After the last one, the merge takes over from the scan, which has come as far as the id "reached". */
static void FindDeepKey(TopicScan *scan, int64 reached)
{
    Event *first = palloc(sizeof(Event));

    ReadDeepAfter(scan, scan->deepKeys == NIL ? "" : ((Event *)llast(scan->deepKeys))->key, NO_EVENT, first);
    scan->deepKeys = lappend(scan->deepKeys, first);
    if (first->id != NO_EVENT)
        return;

    /* With that end among them, the heap is never empty. */
    scan->merged = binaryheap_allocate(list_length(scan->deepKeys), OldestFirst, NULL);
    foreach_ptr (Event, event, scan->deepKeys) {
        if (event->id <= reached)
            ReadDeepAfter(scan, event->key, reached, event);
        binaryheap_add(scan->merged, PointerGetDatum(event));
    }
}

static Event *Oldest(TopicScan *scan)
{
    Event *deep =
        scan->merged != NULL ? (Event *)DatumGetPointer(binaryheap_first(scan->merged)) : &scan->deep;

    return deep->id < scan->shallow.id ? deep : &scan->shallow;
}

static void MovePast(TopicScan *scan, Event *event, bool isBlocked)
{
    int64 id = event->id;

    if (event == &scan->shallow) {
        ReadNext(scan->table, scan->shallowScan, event);
    } else if (event == &scan->deep) {
        ReadNext(scan->table, scan->deepScan, event);
        if (isBlocked)
            FindDeepKey(scan, id);
    } else if (isBlocked) {
        binaryheap_remove_first(scan->merged);
    } else {
        ReadDeepAfter(scan, event->key, id, event);
        binaryheap_replace_first(scan->merged, PointerGetDatum(event));
    }
}

/* A key's events are leased from its oldest on, so the first one met tells whether any is out. */
static bool IsBlocked(TopicScan *scan, const Event *event, TimestampTz now)
{
    bool wasMet;
    Key *key = hash_search(scan->keys, event->key, HASH_ENTER, &wasMet);

    if (!wasMet)
        key->isBlocked = event->leasedUntil > now;
    return key->isBlocked;
}

/* Only ids below the bound. */
static int FindInTopic(const EventTable *table, const char *topic, TimestampTz now, int64 bound, int maxCount,
                       int64 *ids)
{
    TopicScan scan = {.table = table,
                      .topic = CStringGetTextDatum(topic),
                      .keys = TableByName(sizeof(Key), CurrentMemoryContext)};
    int count = 0;

    scan.shallowScan = BeginById(table, scan.topic, false);
    scan.deepScan = BeginById(table, scan.topic, true);
    ReadNext(table, scan.shallowScan, &scan.shallow);
    ReadNext(table, scan.deepScan, &scan.deep);

    for (Event *event = Oldest(&scan); event->id < bound && count < maxCount; event = Oldest(&scan)) {
        bool isBlocked = IsBlocked(&scan, event, now);

        CHECK_FOR_INTERRUPTS();
        if (!isBlocked && event->leasedUntil <= now)
            ids[count++] = event->id;
        MovePast(&scan, event, isBlocked);
    }
    systable_endscan_ordered(scan.shallowScan);
    systable_endscan_ordered(scan.deepScan);
    return count;
}

static EventTable OpenEventTable(void)
{
    Relation rows = table_open(FindOwnRelation("event"), AccessShareLock);

    return (EventTable){.rows = rows,
                        .ofTopic = index_open(FindOwnRelation("event_of_topic"), AccessShareLock),
                        .deep = index_open(FindOwnRelation("event_deep"), AccessShareLock),
                        .id = ColumnNumber(rows, "id"),
                        .topic = ColumnNumber(rows, "topic"),
                        .key = ColumnNumber(rows, "key"),
                        .leasedUntil = ColumnNumber(rows, "leased_until"),
                        .isDeep = ColumnNumber(rows, "is_deep")};
}

int FindFreeEvents(char *const *topics, int topicCount, TimestampTz now, int maxCount, int64 *ids)
{
    if (maxCount == 0)
        return 0;

    EventTable table = OpenEventTable();
    int64 *found = palloc(sizeof(int64) * 2 * maxCount);
    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "saga_ext topic", ALLOCSET_DEFAULT_SIZES);
    MemoryContext outer = MemoryContextSwitchTo(scratch);
    int count = 0;

    CommandCounterIncrement();
    PushActiveSnapshot(GetTransactionSnapshot());
    for (int i = 0; i < topicCount; i++) {
        int64 bound = count == maxCount ? found[count - 1] : NO_EVENT;

        count += FindInTopic(&table, topics[i], now, bound, maxCount, found + count);
        qsort(found, count, sizeof(int64), CompareIds);
        count = Min(count, maxCount);
        MemoryContextReset(scratch);
    }
    PopActiveSnapshot();
    MemoryContextSwitchTo(outer);

    index_close(table.deep, NoLock);
    index_close(table.ofTopic, NoLock);
    table_close(table.rows, NoLock);
    memcpy(ids, found, sizeof(int64) * count);
    return count;
}

int64 CountEventsFrom(const char *topic, const char *key, int64 firstId)
{
    Relation table = table_open(FindOwnRelation("event"), AccessShareLock);
    Relation index = index_open(FindOwnRelation("event_of_key"), AccessShareLock);
    Snapshot latest = RegisterSnapshot(GetLatestSnapshot());
    ScanKeyData conditions[3];
    int64 count = 0;

    ScanKeyInit(&conditions[0], ColumnNumber(table, "key"), BTEqualStrategyNumber, F_TEXTEQ,
                CStringGetTextDatum(key));
    ScanKeyInit(&conditions[1], ColumnNumber(table, "topic"), BTEqualStrategyNumber, F_TEXTEQ,
                CStringGetTextDatum(topic));
    ScanKeyInit(&conditions[2], ColumnNumber(table, "id"), BTGreaterEqualStrategyNumber, F_INT8GE,
                Int64GetDatum(firstId));

    SysScanDesc scan = systable_beginscan_ordered(table, index, latest, 3, conditions);

    while (systable_getnext_ordered(scan, ForwardScanDirection) != NULL)
        count++;
    systable_endscan_ordered(scan);
    UnregisterSnapshot(latest);
    index_close(index, NoLock);
    table_close(table, NoLock);
    return count;
}

/* Counts index entries, live or not, so that neither dead rows nor other emitters can make it slow. */
static bool KeyIsDeep(Relation table, HeapTuple row)
{
    Relation index = index_open(FindOwnRelation("event_of_key"), AccessShareLock);
    AttrNumber key = ColumnNumber(table, "key");
    AttrNumber topic = ColumnNumber(table, "topic");
    ScanKeyData conditions[2];
    int count = 0;

    ScanKeyInit(&conditions[0], key, BTEqualStrategyNumber, F_TEXTEQ, Column(table, row, key));
    ScanKeyInit(&conditions[1], topic, BTEqualStrategyNumber, F_TEXTEQ, Column(table, row, topic));

    SysScanDesc scan = systable_beginscan_ordered(table, index, SnapshotAny, 2, conditions);

    scan->iscan->ignore_killed_tuples = false;
    while (count < SHALLOW_EVENTS && index_getnext_tid(scan->iscan, ForwardScanDirection) != NULL)
        count++;
    systable_endscan_ordered(scan);
    index_close(index, NoLock);
    return count == SHALLOW_EVENTS;
}

/* A trigger, so that the rows of a dump are marked too. */
SQL_FUNCTION(saga_mark_deep_event)
{
    const TriggerData *trigger = TriggerOf(fcinfo, true);

    if (RelationGetRelid(trigger->tg_relation) != FindOwnRelation("event"))
        elog(ERROR, "saga.mark_deep_event must fire for each row of saga.event");

    Relation table = trigger->tg_relation;
    int isDeep = ColumnNumber(table, "is_deep");

    if (!KeyIsDeep(table, trigger->tg_trigtuple))
        return PointerGetDatum(trigger->tg_trigtuple);
    return PointerGetDatum(heap_modify_tuple_by_cols(trigger->tg_trigtuple, RelationGetDescr(table), 1,
                                                     &isDeep, (Datum[]){BoolGetDatum(true)},
                                                     (bool[]){false}));
}
