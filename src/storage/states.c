#include "storage/states.h"

#include "pg/query.h"

#define SELECT_STATES                                                                                        \
    "SELECT s.saga_id, d.name, s.state, s.version FROM saga.saga s JOIN saga.definition d USING "            \
    "(definition_id)"
#define OF_DEFINITION "definition_id = ANY (ARRAY(SELECT definition_id FROM saga.definition WHERE name = $1))"

static SagaState *ReadStates(QueryResult result, int *count)
{
    SagaState *states = palloc_extended(sizeof(SagaState) * result.count, MCXT_ALLOC_HUGE);

    for (uint64 row = 0; row < result.count; row++)
        states[row] = (SagaState){ResultText(result, row, 0), ResultText(result, row, 1),
                                  ResultText(result, row, 2), ResultBigint(result, row, 3)};
    *count = (int)result.count;
    ResultFree(result);
    return states;
}

SagaState *StatesOfSagas(const List *ids, int *count)
{
    return ReadStates(RUN_SQL(SELECT_STATES " WHERE s.saga_id = ANY ($1)", TextListValue(ids)), count);
}

SagaState *LockStatesOfSagas(const List *ids, const char *definition, int *count)
{
    return ReadStates(
        RUN_SQL(SELECT_STATES
                " WHERE s.saga_id = ANY ($1) AND d.name = $2 ORDER BY s.saga_id FOR NO KEY UPDATE OF s",
                TextListValue(ids), TextValue(definition)),
        count);
}

SagaState *StatesOfRecentSagas(const char *definition, int finished, int *count)
{
    return ReadStates(
        READ_LATEST(
            "SELECT saga_id, $1, state, version FROM (SELECT * FROM saga.saga WHERE wake_at IS NOT NULL "
            "UNION ALL "
            "(SELECT * FROM saga.saga WHERE finished_at IS NOT NULL ORDER BY finished_at DESC LIMIT $2)) s "
            "WHERE " OF_DEFINITION " ORDER BY saga_id",
            TextValue(definition), BigintValue(finished)),
        count);
}

SagaState *StatesOfSagasAfter(const char *id, const char *definition, int limit, int *count)
{
    return ReadStates(
        READ_LATEST("SELECT saga_id, $1, state, version FROM saga.saga WHERE saga_id > $2 AND " OF_DEFINITION
                    " ORDER BY saga_id LIMIT $3",
                    TextValue(definition), TextValue(id), BigintValue(limit)),
        count);
}
