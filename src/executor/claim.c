#include "executor/claim.h"

#include "executor/command.h"
#include "executor/later_queue.h"
#include "executor/overload.h"
#include "executor/wake.h"
#include "storage/queues.h"
#include "storage/activation.h"

/* How many commands this claim took from each queue, for new sagas and for those that have begun. */
static void NotePace(const Claim *claim, char *const *queues, int queueCount)
{
    Rows loads = {0};

    for (int queue = 0; queue < queueCount; queue++) {
        bool isBehind = false;
        int firstCalls = 0;
        int count = 0;

        for (const Delivery *delivery = claim->deliveries; delivery < claim->deliveries + claim->count;
             delivery++) {
            const char *name = DefinitionById(delivery->definitionId)->specs[delivery->step].queue;

            if (strcmp(name, queues[queue]) != 0)
                continue;
            if (delivery->offer.isFirstCall) {
                firstCalls++;
            } else {
                isBehind |= IsBehind(&delivery->offer, claim->now);
                count++;
            }
        }
        if (firstCalls > 0)
            NoteAdmitted(queues[queue], firstCalls);

        /* A claim with room to spare shows how fast commands came, not how fast they can be taken. */
        if (isBehind && claim->count == claim->limit)
            AddLoad(&loads, queues[queue], claim->now, count + firstCalls, 0);
        else if (count > 0)
            NoteKeptUp(queues[queue], count, claim->now);
    }
    WriteLoads(&loads);
}

static void AddOldest(Claim *claim, const QueuePart *parts, int partCount, int most)
{
    Claim rest = *claim;

    rest.deliveries += claim->count;
    rest.count = 0;
    rest.limit = Min(claim->limit - claim->count, most);
    if (rest.limit > 0)
        LeaseOldest(&rest, parts, partCount);
    claim->count += rest.count;
}

static void LeaseAdmitted(Claim *claim, const char *queue, Admission admission)
{
    int before = claim->count;

    /* Calls that waited only for want of room keep their order. */
    if (admission.holdsBack || (admission.isCrowded && admission.room >= claim->limit - before))
        LeaseNewest(claim, queue, admission.room, claim->now, admission.laterQueues);
    else
        AddOldest(claim, &(QueuePart){queue, true}, 1, admission.room);

    int overdueRoom = admission.overdueRoom - (claim->count - before);

    if (overdueRoom > 0 && claim->count < claim->limit)
        LeaseNewest(claim, queue, overdueRoom, admission.overdueAt, admission.laterQueues);
}

static bool IsLimited(const Claim *claim, Admission admission)
{
    return admission.isCrowded || admission.holdsBack || admission.room < claim->limit;
}

static void LeaseFromQueues(Claim *claim, char *const *queues, int queueCount)
{
    static unsigned rotation; /* so that no limited queue always comes last */
    Admission *admissions = palloc(sizeof(Admission) * queueCount);
    QueuePart *parts = palloc(sizeof(QueuePart) * 2 * queueCount);
    int partCount = 0;

    for (int i = 0; i < queueCount; i++) {
        admissions[i] = AdmissionTo(queues[i], claim->now);
        parts[partCount++] = (QueuePart){queues[i], false};
        if (!IsLimited(claim, admissions[i]))
            parts[partCount++] = (QueuePart){queues[i], true};
        else if (admissions[i].goesFirst)
            LeaseAdmitted(claim, queues[i], admissions[i]);
    }
    AddOldest(claim, parts, partCount, claim->limit);
    rotation++;
    for (int i = 0; i < queueCount && claim->count < claim->limit; i++) {
        int queue = (int)((rotation + i) % queueCount);

        if (IsLimited(claim, admissions[queue]) && !admissions[queue].goesFirst)
            LeaseAdmitted(claim, queues[queue], admissions[queue]);
    }
}

void ClaimCommands(Claim *claim, char **queues, int queueCount)
{
    int running = 0;

    for (int i = 0; i < queueCount; i++) {
        if (!QueueIsPaused(queues[i]))
            queues[running++] = queues[i];
    }
    if (running > 0 && claim->count < claim->limit && DatabaseIsActive())
        LeaseFromQueues(claim, queues, running);
    if (claim->count == 0)
        return;
    ReadStarts(claim);
    for (Delivery *delivery = claim->deliveries; delivery < claim->deliveries + claim->count; delivery++) {
        const Definition *definition = DefinitionById(delivery->definitionId);

        CheckStepExists(definition, delivery->sagaId, delivery->step);
        delivery->hasArgs = definition->plan.steps[delivery->step].hasArgs;
    }
    NotePace(claim, queues, running);
    ReadPayloads(claim);
    NoteFruitfulClaim();
}
