#include "executor/claim.h"

#include "executor/command.h"
#include "executor/overload.h"
#include "executor/wake.h"
#include "storage/queues.h"
#include "storage/activation.h"

/* For each queue that is behind with sagas that have begun, how many of its commands this claim took. */
static void NotePace(const Claim *claim, char *const *queues, int queueCount)
{
    Rows loads = {0};

    for (int queue = 0; queue < queueCount; queue++) {
        bool isBehind = false;
        int count = 0;

        for (const Delivery *delivery = claim->deliveries; delivery < claim->deliveries + claim->count;
             delivery++) {
            const char *name = DefinitionById(delivery->definitionId)->specs[delivery->step].queue;

            if (delivery->offer.isFirstCall || strcmp(name, queues[queue]) != 0)
                continue;
            isBehind |= IsBehind(&delivery->offer, claim->now);
            count++;
        }
        if (isBehind)
            AddLoad(&loads, queues[queue], claim->now, count, 0);
    }
    WriteLoads(&loads);
}

static void LeaseFromQueues(Claim *claim, char *const *queues, int queueCount)
{
    static unsigned rotation; /* so that no crowded queue always comes last */
    Admission *admissions = palloc(sizeof(Admission) * queueCount);
    QueuePart *parts = palloc(sizeof(QueuePart) * 2 * queueCount);
    int partCount = 0;

    for (int i = 0; i < queueCount; i++) {
        admissions[i] = AdmissionTo(queues[i], claim->now);
        parts[partCount++] = (QueuePart){queues[i], false};
        if (!admissions[i].isCrowded)
            parts[partCount++] = (QueuePart){queues[i], true};
    }
    LeaseOldest(claim, parts, partCount);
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
    if (running == 0 || claim->limit == 0 || !DatabaseIsActive())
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
