#include "executor/later_queue.h"

#include "executor/between_calls.h"
#include "executor/family_queues.h"
#include "pg/catalog.h"
#include "pg/problem.h"
#include "storage/queues.h"
#include "storage/waiting.h"

#define PACE_LIVES 3 /* a pace counts for so many times a saga's whole time */

/* What an unmeasured queue is trusted with, beyond what it has just taken. */
#define TRUSTED_A_SECOND 0.5
#define LEAST_TRUSTED 32

/* This session's claims from a queue that kept up. */
typedef struct Tally {
    char queue[MAX_ID_BYTES + 1];
    bool isWanted;
    int64 unwritten;
    int64 lastWritten;
    TimestampTz writtenAt;
} Tally;

/* Rows come quickly while the claims grow, and about once a second when they are steady. */
void NoteKeptUp(const char *queue, int count, TimestampTz now)
{
    static Cache cache = {.entrySize = sizeof(Tally)};
    Tally *tally = CacheFind(&cache, queue);

    if (tally == NULL) {
        bool isWanted = IsLaterQueue(queue) || FamilyWaysTo(queue).earlierQueues != NIL;

        tally = CacheAdd(&cache, queue);
        tally->isWanted = isWanted;
        tally->unwritten = tally->lastWritten = tally->writtenAt = 0;
    }
    if (!tally->isWanted)
        return;
    tally->unwritten += count;
    if (tally->unwritten < 2 * tally->lastWritten && now >= tally->writtenAt &&
        now < tally->writtenAt + USECS_PER_SEC)
        return;
    tally->lastWritten = tally->unwritten;
    tally->unwritten = 0;
    tally->writtenAt = now;
    WriteKeptUp(queue, now, (int)tally->lastWritten);
}

/* The shortest hold that is still to be confirmed at one of the plan's calls to the queue, or NEVER. */
static int64 HoldAround(const Definition *definition, const char *queue)
{
    const StepPlan *steps = definition->plan.steps;
    int64 shortest = NEVER;

    for (int hold = 0; hold < definition->plan.stepCount; hold++) {
        if (steps[hold].kind != STEP_HOLD || steps[hold].duration == 0)
            continue;
        for (int step = hold; step < steps[hold].partner; step++)
            if (StepCalls(definition, step, queue))
                shortest = Min(shortest, steps[hold].duration);
    }
    return shortest;
}

static int LastCallTo(const Definition *definition, const char *queue)
{
    int step = EndOfPivot(&definition->plan) - 1;

    while (step > 0 && !StepCalls(definition, step, queue))
        step--;
    return step;
}

/* The least time that a child has for its calls to the queue, or NEVER. It counts from the child's start. */
static int64 ChildsLife(const Definition *definition, const char *queue)
{
    int64 shortest = NEVER;

    for (int i = 0; i < list_length(definition->row.childIds); i++) {
        const Definition *child = DefinitionById(list_nth_int(definition->row.childIds, i));

        if (!StepCalls(child, LastCallTo(child, queue), queue))
            continue;

        int64 hold = HoldAround(child, queue);
        int64 below = ChildsLife(child, queue);

        shortest = Min(shortest, Min(hold, below));
        if (child->deadline == NULL)
            shortest = Min(shortest, child->plan.deadline);
    }
    return shortest;
}

/* Of the steps before that one. */
static int64 RestsBefore(const SagaPlan *plan, int end, bool countsConditional)
{
    int64 rests = 0;

    for (const StepPlan *step = plan->steps; step < plan->steps + end; step++)
        rests += IsWaitOrSleep(step) && (countsConditional || !step->hasCondition) ? step->duration : 0;
    return rests;
}

/*
 * A first call's limit leaves time for the steps after it, so what it has left can go to the backlog. After
 * the confirm there is more. The queue must also be let fall behind, for its pace to be measured.
 */
Allowance AllowanceAt(const LaterQueue *queue, const Offer *newest, TimestampTz now)
{
    int64 age = now - newest->dueAt;
    int64 toDeadline = newest->deadline - newest->dueAt;
    int64 hold = NEVER;
    int64 childsLife = NEVER;
    int64 rests = 0;
    int64 way = 0;
    ListCell *cell;

    foreach (cell, queue->definitionIds) {
        const Definition *definition = DefinitionById(lfirst_int(cell));
        const SagaPlan *plan = &definition->plan;
        int64 least = ChildsLife(definition, queue->name);

        childsLife = Min(childsLife, least);
        hold = Min(hold, HoldAround(definition, queue->name));
        rests = Max(rests, RestsBefore(plan, plan->pivot != NO_STEP ? plan->pivot : plan->stepCount, true));
        way = Max(way, RestsBefore(plan, LastCallTo(definition, queue->name), false));
    }

    int64 life = Min(hold, toDeadline);
    int64 wait = Max((TimeOf(newest) - age) * 3 / 4, 3 * BehindAfter(life) - age);
    int64 patience = Min(TimeOf(newest) * 3 / 4, life / 4);

    if (hold == NEVER && MachineClaimLimit(newest) < newest->deadline)
        wait = Max(wait, (toDeadline - rests - age) / 2);
    wait = Min(wait, Min(life - age, childsLife) / 2);

    /* A saga that was held back must still have the time for its waits. */
    bool isFar = way > patience;

    if (isFar)
        patience = Min(patience, Max(life - way, 0) * 3 / 4);
    return (Allowance){Min(life, childsLife), Max(wait, 1), patience, isFar};
}

static double CallsAMicro(Pace pace)
{
    return (double)pace.claimed / (double)pace.micros;
}

/*
 * A pace still counts when the queue has caught up, or all that were held back would come at once.
 * One that has cost refunds counts for much longer, but is put to the test whenever it holds orders back.
 */
static Pace MeasuredPace(LaterQueue *queue, TimestampTz busySince, int64 life, TimestampTz now)
{
    int64 enough = Max(Min(BehindAfter(life), USECS_PER_SEC), 1);
    Pace pace = PaceSince(queue->name, busySince, life);

    queue->isRemembered = queue->needsTrial = false;
    if (pace.micros >= enough)
        return pace;

    PastPace past = PastPaceOf(queue->name, now - PACE_LIVES * life, BehindAfter(life));

    if (past.recent.micros >= enough)
        return past.recent;
    queue->isRemembered = past.remembered.claimed > 0;
    queue->needsTrial = queue->isRemembered && !past.isOnTrial;
    return past.remembered;
}

int RoomIn(LaterQueue *queue, Allowance allowed, const Offer *newest, TimestampTz now)
{
    Offer oldest;
    bool isBusy = FindWaiting((QueuePart){queue->name, false}, false, now, &oldest);
    bool isBehind = isBusy && IsBehind(&oldest, now);
    Pace pace = MeasuredPace(queue, isBusy ? oldest.dueAt : now, allowed.life, now);
    Pace taken = ClaimsSince(queue->name, now - allowed.wait, now);

    queue->isMeasured = pace.claimed > 0;
    queue->heldBefore = DT_NOBEGIN;

    /*
     * Of a queue that nobody works, or that few sagas may need, the claims tell nothing. The first call's own
     * queue needs no slow start, since it makes first calls no faster than it can make others.
     */
    if (!queue->isMeasured && (queue->isOwn || queue->mayBeSkipped || (isBehind && taken.claimed == 0)))
        return MAX_BATCH;

    /* One that has fallen behind has shown all that it can do, and is about to be measured. */
    double trusted =
        isBehind ? 0 : Max(TRUSTED_A_SECOND / USECS_PER_SEC, LEAST_TRUSTED / (double)allowed.wait);
    double seen = CallsAMicro(taken) / queue->calls;
    double rate =
        queue->isMeasured ? Max(CallsAMicro(pace) / queue->calls, isBehind ? 0 : seen) : seen + trusted;

    /* A steady flow is no burst, even if half of it drops out on the way. */
    double drain = queue->isMeasured || isBehind ? rate : 2 * CallsAMicro(taken) + trusted;
    Prospect prospect = {now, allowed.life, BehindAfter(allowed.life), 0, drain};
    double most = rate * (double)allowed.wait + 1;
    double room = most - CountAhead(queue, prospect);

    /* A far queue is first sent enough to be measured by, and to be busy until those held back are let go. */
    prospect.ago = allowed.patience;
    if (allowed.isFar && !isBehind && !queue->isMeasured && room < most / 2 &&
        CountAhead(queue, prospect) < most / 2)
        return MAX_BATCH;

    /* A queue that has been sent little proves nothing by keeping up. */
    queue->needsTrial &= room < most / 2;
    if (room < 1)
        queue->heldBefore = DT_NOEND;
    else if (queue->isMeasured && room < MAX_BATCH * queue->width)
        queue->heldBefore = newest->dueAt - (int64)(room / rate);

    /* Even a family that is wider than the room gets its turn. */
    return room < 1 ? 0 : (int)Min(Max(room / queue->width, 1), MAX_BATCH);
}
