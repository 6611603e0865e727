/* saga_summary, saga_choices and saga_note: for the people who look after a saga. */
#include "postgres.h"

#include "executor/batch.h"
#include "executor/command.h"
#include "executor/journal.h"
#include "machine/choices.h"
#include "machine/summary.h"
#include "pg/engine.h"
#include "pg/result.h"
#include "storage/activation.h"

/* Takes no lock. False if there is no such saga, or if its state is unreadable. */
static bool Inspect(const char *id, LockedSaga *read)
{
    *read = (LockedSaga){.row = ReadSaga(id)};
    if (read->row.definitionId == 0 || !UnpackSaga(read))
        return false;
    PeekOutboxRows(&read->row);
    NoteClaims(read);
    return true;
}

static Value VersionOrNull(int64 version)
{
    return NullIf(version == 0, BigintValue(version));
}

SQL_FUNCTION(saga_summary)
{
    char *id = IdArgument(fcinfo, 0, "saga_id");
    LockedSaga read;

    InitMaterializedSRF(fcinfo, 0);
    Engine engine = EngineEnter();
    int stepCount = Inspect(id, &read) ? read.definition->plan.stepCount : 0;

    /* No rows would say that nothing stands. */
    if (stepCount == 0 && read.row.definitionId != 0)
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("the stored state of saga \"%s\" is unreadable", id));

    for (int step = 0; step < stepCount; step++) {
        const SagaPlan *plan = &read.definition->plan;
        const char *effect = MachineEffectOf(plan, &read.saga, step);
        bool standsOnEarlierKey = read.saga.steps[step].forward.keys.standing != 0;

        if (effect == NULL)
            continue;

        const Command *forward = &read.saga.steps[step].forward;
        bool wasReached =
            forward->attempt > 0 || (forward->phase != PHASE_NONE && forward->phase != PHASE_SKIPPED);
        /* An earlier version may have had a step with a payload in this place. */
        int64 payloadVersion =
            wasReached && MachineStoresPayload(plan, &read.saga, step)
                ? FindPayloadVersion(&read.row, step, MachinePayloadKey(&read.saga, step, standsOnEarlierKey))
                : 0;

        RETURN_NEXT(fcinfo, TextValue(plan->steps[step].name), TextValue(effect),
                    VersionOrNull(payloadVersion), VersionOrNull(read.saga.steps[step].resultVersion));
    }
    EngineLeave(&engine);
    return (Datum)0;
}

static void ReturnChoice(FunctionCallInfo fcinfo, const LockedSaga *read, Event event, Trial *trial,
                         const char *command, const char *name)
{
    Choice choice = MachineTry(&read->definition->plan, &read->saga, event, trial);

    RETURN_NEXT(fcinfo, TextValue(command), TextValue(name), BoolValue(choice.works),
                TextValue(choice.effect), BoolValue(choice.turnsBack), TextValue(choice.refusal));
}

static void ReturnResolutions(FunctionCallInfo fcinfo, const LockedSaga *read, Event event, Trial *trial)
{
    const char *command =
        event.step == NO_STEP ? WHOLE_SAGA : CommandSpecOf(read->definition, event.step, event.undo)->name;

    event.kind = EVENT_RESOLVE;
    for (int resolution = 0; resolution < RESOLUTIONS; resolution++) {
        event.resolution = (Resolution)resolution;
        ReturnChoice(fcinfo, read, event, trial, command, ResolutionNames[resolution]);
    }
}

static const char *RootOf(const char *id)
{
    const List *links = FindChildLinks(list_make1(pstrdup(id)));

    return links == NIL ? id : ((const ChildLink *)linitial(links))->rootId;
}

static void ReturnChoices(FunctionCallInfo fcinfo, const LockedSaga *read)
{
    static const struct {
        EventKind kind;
        const char *name;
    } ofWholeSaga[] = {{EVENT_CANCEL, "cancel"}, {EVENT_AMEND, "amend"}, {EVENT_MIGRATE, "migrate"}};
    const SagaPlan *plan = &read->definition->plan;
    Trial *trial = palloc(sizeof(Trial));
    Event event = {.now = EngineNow(), .step = NO_STEP, .isInactive = !DatabaseIsActive()};

    event.isAfterRestore = event.isInactive && WasStartedAfter(RootOf(read->row.id), InactiveSince());
    for (size_t i = 0; i < lengthof(ofWholeSaga); i++) {
        event.kind = ofWholeSaga[i].kind;
        ReturnChoice(fcinfo, read, event, trial, NULL, ofWholeSaga[i].name);
    }
    if (read->saga.halted)
        ReturnResolutions(fcinfo, read, event, trial);
    for (int index = 0; index < 2 * plan->stepCount; index++) {
        event.step = index / 2;
        event.undo = index % 2;
        if (MachineMayResolve(plan, &read->saga, event.step, event.undo))
            ReturnResolutions(fcinfo, read, event, trial);
    }
}

SQL_FUNCTION(saga_choices)
{
    char *id = IdArgument(fcinfo, 0, "saga_id");
    LockedSaga read;

    InitMaterializedSRF(fcinfo, 0);
    Engine engine = EngineEnter();

    if (Inspect(id, &read))
        ReturnChoices(fcinfo, &read);
    EngineLeave(&engine);
    return (Datum)0;
}

SQL_FUNCTION(saga_note)
{
    Request request = {.sagaId = IdArgument(fcinfo, 0, "saga_id"),
                       .note = TextArgument(fcinfo, 1),
                       .event.kind = EVENT_NOTE};

    RaiseIfProblem(CheckGiven("note", request.note != NULL));
    RaiseIfProblem(CheckNote("note", request.note));
    if (request.note != NULL && request.note[strspn(request.note, " \t\r\n")] == '\0')
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("note must not be empty"));

    Engine engine = EngineEnter();

    MoveSagas(&request, 1, (CallOptions){.endsTransaction = CallEndsTransaction(fcinfo)});
    RaiseIfProblem(request.problem);
    EngineLeave(&engine);
    PG_RETURN_INT64(request.version);
}
