/*
 * Statements are planned with their values, so a filter that is NULL costs nothing. A page begins after
 * the last row of the one before, and has one row more than is shown, to tell whether another follows.
 */
#include "api.h"

#define ROWS(select) "(SELECT coalesce(json_agg(r), '[]') FROM (" select ") r)"
#define PAGE " LIMIT 51"

#define LISTED_SAGAS                                                                                         \
    "SELECT saga_id, definition, status, state, reason, owner, started_at, finished, state_since,"           \
    "       coalesce(finished_at, started_at) AS sorted_at"                                                  \
    " FROM saga_instances"                                                                                   \
    " WHERE ($1::text IS NULL OR status = $1 OR $1 IN ('unfinished', 'overdue'))"                            \
    "   AND ($1 IS DISTINCT FROM 'overdue' OR saga_id IN (SELECT saga_id FROM saga_overdue))"                \
    "   AND (NOT finished OR $1 IS NULL OR $1 IN ('COMPLETED', 'CANCELLED'))"                                \
    "   AND ($2::text IS NULL OR definition = $2)"                                                           \
    "   AND ($3::text IS NULL OR (NOT finished AND state = $3))"                                             \
    "   AND ($4::text IS NULL OR owner = $4)"

/* clang-format off */
static const struct query queries[] = {
    {"me", .sql =
     "SELECT json_build_object("
     " 'role', current_user, 'database', current_database(), 'standby', pg_is_in_recovery(),"
     " 'may_read', has_table_privilege('saga_history', 'SELECT'),"
     " 'may_see_data', has_table_privilege('saga_data', 'SELECT'),"
     " 'may_assign', has_function_privilege('saga_assign(text, text, text, bigint)', 'EXECUTE'),"
     " 'may_cancel', has_function_privilege('saga_cancel(text, text, bigint)', 'EXECUTE'),"
     " 'may_resolve', has_function_privilege('saga_resolve(text, text, text, text, jsonb, bigint)', 'EXECUTE'))"},

    {"overview", .sql =
     "SELECT json_build_object("
     " 'backlog', " ROWS("SELECT * FROM saga_backlog ORDER BY sagas DESC, definition, state") ","
     " 'health', " ROWS("SELECT * FROM saga_health ORDER BY ok, check_name") ","
     " 'cases', (SELECT json_build_object('open', count(*), 'unowned', count(*) - count(owner))"
     "           FROM saga_cases WHERE closed_at IS NULL))"},

    {"throughput", {"bucket", "buckets"}, 2, .sql =
     "SELECT " ROWS(
     "WITH counted AS ("
     "  SELECT date_bin($1::interval, finished_at, 'epoch') AS at,"
     "         count(*) FILTER (WHERE status = 'COMPLETED') AS completed,"
     "         count(*) FILTER (WHERE status = 'CANCELLED') AS cancelled"
     "  FROM saga_instances"
     "  WHERE finished_at BETWEEN date_bin($1, now(), 'epoch') - $1 * (least($2::int, 200) - 1) AND now()"
     "  GROUP BY 1)"
     " SELECT at, coalesce(completed, 0) AS completed, coalesce(cancelled, 0) AS cancelled"
     " FROM (SELECT date_bin($1, now(), 'epoch') - $1 * n FROM generate_series(0, least($2, 200) - 1) n) b (at)"
     " LEFT JOIN counted USING (at) ORDER BY at")},

    {"definitions", .sql = "SELECT " ROWS("SELECT DISTINCT name FROM saga_definitions ORDER BY name")},

    /* The unfinished, oldest first, then the finished, latest first: each half has an index. */
    {"sagas", {"status", "definition", "state", "owner", "after_id", "after_at", "after_finished", "reference"},
     .sql =
     "SELECT " ROWS(
     "(" LISTED_SAGAS " AND ($8::text IS NULL OR reference = $8) AND NOT finished"
     "   AND ($5::text IS NULL OR (NOT $7::boolean AND (started_at, saga_id) > ($6::timestamptz, $5)))"
     " ORDER BY started_at, saga_id" PAGE ")"
     " UNION ALL "
     "(" LISTED_SAGAS " AND ($8 IS NULL OR reference = $8) AND finished_at IS NOT NULL"
     "   AND $3 IS NULL AND ($1 IS NULL OR $1 IN ('COMPLETED', 'CANCELLED'))"
     "   AND ($7 IS NOT TRUE OR (finished_at, saga_id) < ($6, $5))"
     " ORDER BY finished_at DESC, saga_id DESC" PAGE ")" PAGE)},

    {"search", {"status", "definition", "state", "owner", "after_id", "prefix"}, .sql =
     "SELECT " ROWS(
     LISTED_SAGAS " AND ($5::text IS NULL OR saga_id > $5)"
     "   AND saga_id LIKE replace(replace(replace($6, '!', '!!'), '%', '!%'), '_', '!_') || '%' ESCAPE '!'"
     " ORDER BY saga_id" PAGE)},

    {"saga", {"saga_id"}, 1, .sql =
     "SELECT json_build_object("
     " 'saga', (SELECT to_json(i) FROM saga_instances i WHERE saga_id = $1),"
     " 'undos', (SELECT json_object_agg(step ->> 'name', step -> 'undo')"
     "           FROM saga_instances i"
     "           JOIN saga_definitions d ON (d.name, d.version) = (i.definition, i.definition_version),"
     "           jsonb_array_elements(d.definition -> 'steps') top,"
     "           jsonb_array_elements(coalesce(top -> 'parallel', jsonb_build_array(top))) step"
     "           WHERE saga_id = $1),"
     " 'steps', " ROWS("SELECT * FROM saga_steps WHERE saga_id = $1 ORDER BY step_number") ","
     " 'outbox', " ROWS("SELECT * FROM saga_outbox WHERE saga_id = $1 ORDER BY command") ","
     " 'cases', " ROWS("SELECT * FROM saga_cases WHERE saga_id = $1"
                       " ORDER BY closed_at DESC NULLS FIRST, opened_version LIMIT 500") ")"},

    {"history", {"saga_id", "from", "to"}, 3, .sql =
     "SELECT " ROWS("SELECT * FROM saga_history WHERE saga_id = $1 AND version BETWEEN $2::bigint AND $3::bigint"
                    " ORDER BY version LIMIT 100")},

    /* As text, since a browser would round big numbers. Indenting a deep value takes quadratic room. */
    {"data", {"saga_id", "from", "to"}, 3, .sql =
     "SELECT " ROWS(
     "SELECT version, command, kind, left(text, 20000) AS text, length(text) > 20000 AS cut"
     " FROM saga_data, LATERAL (SELECT CASE WHEN kind = 'note' THEN data #>> '{}'"
     "                                      WHEN length(data::text) <= 4000 THEN jsonb_pretty(data)"
     "                                      ELSE data::text END OFFSET 0) shown (text)"
     " WHERE saga_id = $1 AND version BETWEEN $2::bigint AND least($3::bigint, $2 + 99)"
     " ORDER BY version, kind, command")},

    {"cases", {"kind", "whose", "after_at", "after_id", "after_command", "after_kind"}, .sql =
     "SELECT " ROWS(
     "SELECT saga_id, command, kind, opened_at, owner, definition, status, version FROM saga_cases"
     " WHERE closed_at IS NULL AND ($1::text IS NULL OR kind = $1)"
     "   AND ($2::text IS NULL OR ($2 = 'unowned' AND owner IS NULL) OR ($2 = 'mine' AND owner = current_user))"
     "   AND ($3::timestamptz IS NULL OR (opened_at, saga_id, command, kind) > ($3, $4, $5, $6))"
     " ORDER BY opened_at, saga_id, command, kind" PAGE)},

    {"assign", {"saga_id", "version", "note", "owner"}, 3, .writes = true, .sql =
     "SELECT to_json(r) FROM saga_assign($1, $4, note => $3, expected_version => $2) r"},

    {"resolve", {"saga_id", "version", "note", "command", "resolution", "result"}, 5, .writes = true, .sql =
     "SELECT to_json(r) FROM saga_resolve($1, $4, $5, note => $3, result => $6, expected_version => $2) r"},

    {"cancel", {"saga_id", "version", "note"}, 3, .writes = true, .sql =
     "SELECT to_json(r) FROM saga_cancel($1, note => $3, expected_version => $2) r"},
};
/* clang-format on */

const struct query *query_named(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(queries); i++)
        if (text_equal(queries[i].name, name))
            return &queries[i];
    return NULL;
}
