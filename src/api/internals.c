/* Lets the views read the machine's packed state and history's step changes. */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"

#include "pg/compat.h"
#include "machine/pack.h"
#include "machine/words.h"

static Datum StatusText(int status)
{
    if (status >= STEP_STATUSES)
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("unknown step status %d", status));
    return CStringGetTextDatum(StepStatusNames[status]);
}

/* An operator may accept a success that came too late. Its effect stands all the same. */
static bool HasSucceeded(const Command *forward)
{
    return forward->phase == PHASE_SUCCEEDED || (forward->phase == PHASE_ACCEPTED && forward->hasSucceeded);
}

/*
 * Returns the number of steps up to the last that anything has happened to. Unreadable state has none: the
 * sweep opens a case for it, and the views must still work.
 */
static int UnpackSteps(bytea *packed, Saga *saga)
{
    /* Each stored step takes at least three bytes. */
    int count = (int)Min(VARSIZE_ANY_EXHDR(packed) / 3 + 1, MAX_STEPS);

    *saga = (Saga){.steps = palloc0(sizeof(Step) * count)};
    if (!MachineUnpack(saga, count, (uint8 *)VARDATA_ANY(packed), VARSIZE_ANY_EXHDR(packed)))
        return 0;
    while (count > 0 && saga->steps[count - 1].forward.phase == PHASE_NONE)
        count--;
    return count;
}

PG_FUNCTION_INFO_V1(saga_step_states);
Datum saga_step_states(PG_FUNCTION_ARGS)
{
    Saga saga;
    int count = UnpackSteps(PG_GETARG_BYTEA_PP(0), &saga);
    const ReturnSetInfo *set = (ReturnSetInfo *)fcinfo->resultinfo;

    InitMaterializedSRF(fcinfo, 0);
    for (int index = 0; index < count; index++) {
        const Step *step = &saga.steps[index];
        Datum values[] = {Int32GetDatum(index + 1),
                          StatusText(MachineStepStatus(step)),
                          BoolGetDatum(HasSucceeded(&step->forward)),
                          Int64GetDatum(step->forward.issuedVersion),
                          Int32GetDatum(step->forward.attempt),
                          Int32GetDatum(step->forward.executions),
                          Int64GetDatum(step->undo.issuedVersion),
                          Int32GetDatum(step->undo.attempt),
                          Int32GetDatum(step->undo.executions)};
        bool nulls[lengthof(values)] = {
            [3] = step->forward.issuedVersion == 0, [6] = step->undo.issuedVersion == 0};

        tuplestore_putvalues(set->setResult, set->setDesc, values, nulls);
    }
    return (Datum)0;
}

PG_FUNCTION_INFO_V1(saga_step_keys);
Datum saga_step_keys(PG_FUNCTION_ARGS)
{
    Saga saga;
    int count = UnpackSteps(PG_GETARG_BYTEA_PP(0), &saga);
    const ReturnSetInfo *set = (ReturnSetInfo *)fcinfo->resultinfo;

    InitMaterializedSRF(fcinfo, 0);
    for (int index = 0; index < count; index++) {
        Datum values[] = {Int32GetDatum(index + 1), Int32GetDatum(saga.steps[index].forward.keys.current + 1),
                          Int32GetDatum(saga.steps[index].undo.keys.current + 1)};
        bool nulls[lengthof(values)] = {0};

        tuplestore_putvalues(set->setResult, set->setDesc, values, nulls);
    }
    return (Datum)0;
}

PG_FUNCTION_INFO_V1(saga_step_changes);
Datum saga_step_changes(PG_FUNCTION_ARGS)
{
    bytea *packed = PG_GETARG_BYTEA_PP(0);
    size_t count;
    const uint8 *pairs =
        MachineUnpackChanges((const uint8 *)VARDATA_ANY(packed), VARSIZE_ANY_EXHDR(packed), &count);
    const ReturnSetInfo *set = (ReturnSetInfo *)fcinfo->resultinfo;

    InitMaterializedSRF(fcinfo, 0);
    if (pairs == NULL)
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("a saga's history has an unknown format"));
    for (Size i = 0; i < 2 * count; i += 2) {
        Datum values[] = {Int32GetDatum(pairs[i] + 1), StatusText(pairs[i + 1])};
        bool nulls[lengthof(values)] = {0};

        tuplestore_putvalues(set->setResult, set->setDesc, values, nulls);
    }
    return (Datum)0;
}
