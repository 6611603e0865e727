#include "executor/exchange.h"

#include "executor/claim.h"
#include "executor/overload.h"
#include "pg/engine.h"
#include "storage/activation.h"
#include "storage/queues.h"
#include "storage/waiting.h"

ExchangeQueue *FindExchangeQueue(const Exchange *exchange, const char *name)
{
    for (int i = 0; i < exchange->count; i++) {
        if (strcmp(exchange->queues[i].name, name) == 0)
            return &exchange->queues[i];
    }
    return NULL;
}

/* What is left after the commands that a claim would take sooner. */
static int RoomForNew(ExchangeQueue *queue)
{
    Claim *claim = &queue->claim;

    claim->now = EngineNow();
    if (claim->limit == 0 || QueueIsPaused(queue->name) || !DatabaseIsActive() ||
        AdmissionTo(queue->name, claim->now).goesFirst)
        return 0;
    return claim->limit - CountWaiting((QueuePart){queue->name, false}, claim->now, claim->limit);
}

/* A follow-up may yet withdraw the command, and a second attempt is what GiveUpNewLeases asks for. */
static bool MayLeaseNew(const Batch *batch)
{
    return batch->options.exchange != NULL && batch->options.refusals == NULL && !batch->isFollowUp &&
           batch->followUps.starts == NIL && batch->followUps.moves == NIL;
}

Claim *ClaimForNew(const Batch *batch, const OutboxEntry *entry)
{
    /* A first call must be admitted, which the claim that follows sees to. */
    if (!MayLeaseNew(batch) || entry->offer.isFirstCall || entry->offer.dueAt > batch->now)
        return NULL;

    ExchangeQueue *queue = FindExchangeQueue(batch->options.exchange, entry->queue);

    if (queue == NULL)
        return NULL;
    if (queue->roomForNew < 0)
        queue->roomForNew = RoomForNew(queue);
    if (queue->claim.count == queue->roomForNew || !MachineMayClaim(&entry->offer, queue->claim.now))
        return NULL;
    batch->options.exchange->hasLeasedNew = true;
    return &queue->claim;
}

/* Where there are business rows, ExecuteDespiteRefusals catches this and runs the reports again. */
void GiveUpNewLeases(const Batch *batch)
{
    if (batch->options.exchange != NULL && batch->options.exchange->hasLeasedNew)
        elog(ERROR, "a trigger moved a saga after its next command was leased");
}

/* An attempt that was rolled back leaves nothing. */
static void Report(Request *reports, int count, CallOptions options)
{
    Exchange *exchange = options.exchange;

    exchange->hasLeasedNew = false;
    for (int i = 0; i < exchange->count; i++) {
        exchange->queues[i].claim.count = 0;
        exchange->queues[i].roomForNew = -1;
    }
    MoveSagas(reports, count, options);
}

bool RunExchange(Exchange *exchange, Request *reports, int count, CallOptions options)
{
    bool hasClaimed = false;

    for (int i = 0; i < exchange->count; i++)
        exchange->queues[i].claim.deliveries = palloc(sizeof(Delivery) * exchange->queues[i].claim.limit);
    options.exchange = exchange;
    if (count > 0)
        ExecuteDespiteRefusals(Report, reports, count, options);
    for (ExchangeQueue *queue = exchange->queues; queue < exchange->queues + exchange->count; queue++) {
        queue->claim.now = EngineNow();
        ClaimCommands(&queue->claim, &queue->name, 1);
        hasClaimed |= queue->claim.count > 0;
    }
    return hasClaimed;
}
