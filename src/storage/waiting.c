#include "storage/waiting.h"

#include "storage/children.h"
#include "storage/hot_tables.h"

TimestampTz EarliestDue(QueuePart part, TimestampTz now)
{
    Table *table = TableOpen(&OutboxTable, TO_READ_LATEST);
    Cursor *cursor = CursorOn(table);

    SeekPart(cursor, part, QueueHead(part, now), DT_NOEND);

    TimestampTz dueAt = NextClaimable(cursor, now) ? CursorBigint(cursor, OUTBOX_DUE_AT) : DT_NOEND;

    TableClose(table);
    return dueAt;
}

/* A child's time ends with its parent's, which only its claim limit tells. */
static Offer OfferAt(const Cursor *cursor)
{
    Offer offer = {.dueAt = CursorBigint(cursor, OUTBOX_DUE_AT),
                   .deadline = LimitOf(CursorPeek(cursor, OUTBOX_DEADLINE)),
                   .claimBy = LimitOf(CursorPeek(cursor, OUTBOX_HOLD_EXPIRES_AT))};

    if (strstr(CursorText(cursor, OUTBOX_SAGA_ID), CHILD_SEPARATOR) != NULL)
        offer.deadline = MachineClaimLimit(&offer);
    return offer;
}

bool FindWaiting(QueuePart part, bool isNewest, TimestampTz now, Offer *offer)
{
    Table *table = TableOpen(&OutboxTable, TO_READ);
    Cursor *cursor = CursorOn(table);
    bool isFound = false;

    SeekPart(cursor, part, QueueHead(part, now), now);
    while (!isFound && (isNewest ? CursorPrevious(cursor) : CursorNext(cursor)))
        isFound = !CursorIsNull(cursor, OUTBOX_DEADLINE) && MayClaimAt(cursor, now);
    if (isFound)
        *offer = OfferAt(cursor);
    TableClose(table);
    return isFound;
}

int CountWaiting(QueuePart part, TimestampTz now, int most)
{
    Table *table = TableOpen(&OutboxTable, TO_READ);
    Cursor *cursor = CursorOn(table);
    int count = 0;

    SeekPart(cursor, part, QueueHead(part, now), now);
    while (count < most && NextClaimable(cursor, now))
        count++;
    TableClose(table);
    if (count == 0)
        AdvanceQueueHead(part, now);
    return count;
}
