/* saga_activate, saga_deactivate and saga_is_active. */
#include "postgres.h"

#include "miscadmin.h"

#include "executor/activate.h"
#include "executor/batch.h"
#include "pg/engine.h"
#include "pg/problem.h"
#include "pg/query.h"
#include "pg/result.h"
#include "storage/activation.h"

static char *NoteArgument(FunctionCallInfo fcinfo)
{
    RaiseIfProblem(CheckGiven("note", !PG_ARGISNULL(0)));

    char *note = text_to_cstring(PG_GETARG_TEXT_PP(0));

    if (note[strspn(note, " \t\r\n")] == '\0')
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("note must not be blank"),
                errhint("Say what happened, for whoever reads the history."));
    RaiseIfProblem(CheckNote("note", note));
    return note;
}

static Datum SetActive(FunctionCallInfo fcinfo, bool isActive)
{
    char *note = NoteArgument(fcinfo);
    Engine engine = EngineEnter();

    LockActivation(true);

    bool changes = (FindInactivity() == INACTIVE_NOT) != isActive;

    if (changes && isActive)
        Activate(note, CallEndsTransaction(fcinfo));
    else if (!isActive) /* even if it is inactive: the snapshot may be of an inactive database */
        BeginInactivity(INACTIVE_BY_HAND, note);
    EngineLeave(&engine);
    MakeCommitDurable();
    PG_RETURN_BOOL(changes);
}

SQL_FUNCTION(saga_activate)
{
    PreventCommandIfReadOnly("saga_activate()");
    RefuseInsideStepFunction("saga_activate");
    return SetActive(fcinfo, true);
}

SQL_FUNCTION(saga_deactivate)
{
    PreventCommandIfReadOnly("saga_deactivate()");
    return SetActive(fcinfo, false);
}

static InactiveCause LatestCause(void)
{
    Engine engine = EngineEnter();

    EngineLeave(&engine);
    return WhyInactive();
}

SQL_FUNCTION(saga_is_active)
{
    PG_RETURN_BOOL(LatestCause() == INACTIVE_NOT);
}

SQL_FUNCTION(saga_lost_times)
{
    InitMaterializedSRF(fcinfo, 0);

    Engine engine = EngineEnter();
    const List *times = FindLostTimes();

    foreach_ptr (const LostTime, time, times)
        RETURN_NEXT(fcinfo, TimeValue(time->since), TimeOrNull(time->until),
                    BoolValue(time->hadInstallation));
    EngineLeave(&engine);
    return (Datum)0;
}

SQL_FUNCTION(saga_inactive_cause)
{
    const char *name = InactiveCauseNames[LatestCause()];

    if (name == NULL)
        PG_RETURN_NULL();
    PG_RETURN_TEXT_P(cstring_to_text(name));
}
