/* Tells a new order from one that is imported, or brought back from an archive, by its state column. */
#include "postgres.h"

#include "access/table.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "attach/attachment.h"
#include "definition/definition.h"
#include "pg/engine.h"

typedef struct Shown {
    const Attachment *attachment;
    Oid output;
    const char *value; /* as its type prints it */
} Shown;

static bool ShowsState(const Shown *shown, const char *state)
{
    const char *value = state == NULL ? NULL : AttachmentValue(shown->attachment, state);

    if (value != NULL && shown->attachment->mapsStates)
        value = OidOutputFunctionCall(shown->output, ReadStateValue(shown->attachment, value).datum);
    if (value == NULL || pg_strncasecmp(value, shown->value, strlen(value)) != 0)
        return false;

    const char *padding = shown->value + strlen(value);

    return padding[strspn(padding, " ")] == '\0';
}

/* Whether a new row may have the value for that reason alone: it is false, or the column's default. */
static bool IsBlank(const Shown *shown, Attachment *attachment)
{
    const Attachment *whole = AttachmentOfWholeTable(attachment);
    Relation table = table_open(whole->relation, AccessShareLock);
    const Node *initial = eval_const_expressions(NULL, build_column_default(table, whole->stateColumn));

    table_close(table, NoLock);
    while (initial != NULL && IsA(initial, CoerceToDomain))
        initial = (const Node *)((const CoerceToDomain *)initial)->arg;
    if (initial != NULL && IsA(initial, Const) && !((const Const *)initial)->constisnull &&
        strcmp(OidOutputFunctionCall(shown->output, ((const Const *)initial)->constvalue), shown->value) == 0)
        return true;
    return shown->output == F_BOOLOUT && strcmp(shown->value, "f") == 0;
}

/* A value that several states share counts as the earliest of them. */
static RowAge AgeShown(const Shown *shown, const SagaPlan *plan)
{
    char label[LABEL_SIZE];
    bool hasCalledOut = false;
    bool isUnderWay = ShowsState(shown, StatusNames[STATUS_COMPENSATING]) ||
                      ShowsState(shown, StatusNames[STATUS_NEEDS_REVIEW]) ||
                      ShowsState(shown, STANDING_BY_STATE);

    if (ShowsState(shown, FIRST_STATE))
        return ROW_NEW;
    for (int index = 0; index < plan->stepCount; index++) {
        const StepPlan *step = &plan->steps[index];
        bool isPending = ShowsState(shown, MachineStepState(step, HOLDUP_PENDING, label));
        bool isDone = ShowsState(shown, step->state);

        if (isPending && !hasCalledOut)
            return ROW_NEW;
        hasCalledOut |= step->kind == STEP_QUEUE || step->kind == STEP_FUNCTION;
        if (isDone && !hasCalledOut && step->kind != STEP_PARALLEL)
            return ROW_NEW;
        isUnderWay |= isPending || isDone ||
                      ShowsState(shown, MachineStepState(step, HOLDUP_UNKNOWN, label)) ||
                      ShowsState(shown, MachineStepState(step, HOLDUP_REJECTED, label));
    }
    if (ShowsState(shown, StatusNames[STATUS_COMPLETED]) || ShowsState(shown, StatusNames[STATUS_CANCELLED]))
        return ROW_FINISHED;
    return isUnderWay ? ROW_UNDER_WAY : ROW_NO_STATE;
}

/* The latest version that has the state decides. */
static RowAge AgeInAnyVersion(const Shown *shown)
{
    const Definition *latest = LatestDefinition(shown->attachment->definition);
    RowAge age = latest == NULL ? ROW_NEW : AgeShown(shown, &latest->plan);
    ListCell *cell;

    if (age == ROW_NO_STATE && latest->row.version > 1)
        foreach (cell, FindEarlierDefinitionIds(&latest->row))
            if (age == ROW_NO_STATE)
                age = AgeShown(shown, &DefinitionById(lfirst_int(cell))->plan);
    return age == ROW_NO_STATE ? ROW_NEW : age;
}

RowAge AgeOfRow(Attachment *attachment, TupleTableSlot *row)
{
    Shown shown = {.attachment = attachment};
    bool isNull = true;
    Datum value = attachment->stateColumn == InvalidAttrNumber
                      ? 0
                      : slot_getattr(row, attachment->stateColumn, &isNull);
    bool isVarlena;

    if (isNull)
        return ROW_NEW;
    getTypeOutputInfo(get_atttype(attachment->relation, attachment->stateColumn), &shown.output, &isVarlena);
    shown.value = OidOutputFunctionCall(shown.output, value);
    if (IsBlank(&shown, attachment))
        return ROW_NEW;
    Engine engine = EngineEnter();
    RowAge age = AgeInAnyVersion(&shown);

    EngineLeave(&engine);
    return age;
}
