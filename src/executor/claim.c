#include "executor/claim.h"

#include "executor/command.h"
#include "executor/overload.h"
#include "executor/wake.h"
#include "storage/queues.h"

/* For each queue that is behind with sagas that have begun, how many of its commands this claim took. */
static void NotePace(const Claim *claim, char *const *queues, int queueCount)
{
    bool isAnyBehind = false;

    for (int i = 0; i < claim->count; i++)
        isAnyBehind |= IsBehind(&claim->deliveries[i].offer, claim->now);
    for (int queue = 0; isAnyBehind && queue < queueCount; queue++) {
        bool isBehind = false;
        int count = 0;

        for (const Delivery *delivery = claim->deliveries; delivery < claim->deliveries + claim->count;
             delivery++) {
            if (delivery->offer.isFirstCall ||
                strcmp(DefinitionById(delivery->definitionId)->specs[delivery->step].queue, queues[queue]) !=
                    0)
                continue;
            isBehind |= IsBehind(&delivery->offer, claim->now);
            count++;
        }
        if (isBehind)
            NoteLoad(queues[queue], claim->now, count, 0);
    }
}

static void LeaseFromQueues(Claim *claim, char *const *queues, int queueCount)
{
    static unsigned rotation; /* so that no crowded queue always comes last */
    Admission *admissions = palloc(sizeof(Admission) * queueCount);
    Lane *lanes = palloc(sizeof(Lane) * 2 * queueCount);
    int laneCount = 0;

    for (int i = 0; i < queueCount; i++) {
        admissions[i] = AdmissionTo(queues[i], claim->now);
        lanes[laneCount++] = (Lane){queues[i], false};
        if (!admissions[i].isCrowded)
            lanes[laneCount++] = (Lane){queues[i], true};
    }
    LeaseOldest(claim, lanes, laneCount);
    rotation++;
    for (int i = 0; i < queueCount && claim->count < claim->limit; i++) {
        int queue = (int)((rotation + i) % queueCount);

        if (admissions[queue].isCrowded)
            NoteAdmitted(queues[queue], LeaseNewest(claim, queues[queue], admissions[queue].room,
                                                    admissions[queue].laterQueues));
    }
}

void ClaimCommands(Claim *claim, char **queues, int queueCount)
{
    int running = 0;

    for (int i = 0; i < queueCount; i++) {
        if (!QueueIsPaused(queues[i]))
            queues[running++] = queues[i];
    }
    if (running == 0 || claim->limit == 0)
        return;
    claim->deliveries = palloc(sizeof(Delivery) * claim->limit);
    LeaseFromQueues(claim, queues, running);
    for (Delivery *delivery = claim->deliveries; delivery < claim->deliveries + claim->count; delivery++) {
        const Definition *definition = DefinitionById(delivery->definitionId);

        CheckStepExists(definition, delivery->sagaId, delivery->step);
        delivery->hasArgs = definition->plan.steps[delivery->step].hasArgs;
    }
    NotePace(claim, queues, running);
    ReadPayloads(claim);
    if (claim->count > 0)
        NoteFruitfulClaim();
}
