/* Statements are planned with their values, all of them text, so a filter that is NULL costs nothing. */
#include "api.h"
#include "server.h"

#define ROWS(select) "SELECT coalesce(json_agg(r), '[]') FROM (" select ") r"
#define SAGA_FILTERS                                                                                         \
    "status", "definition", "state", "owner", "labels", "parent", "queue", "within", "reference",            \
        "after_id", "after_at", "after_finished"

/* clang-format off */
static const struct query queries[] = {
    {"me", .files = "me"},
    {"status", {"saga_id"}, .sql =
     "SELECT json_build_object('active', saga_is_active(),"
     " 'version', (SELECT version FROM saga_instances WHERE saga_id = $1))"},
    {"overview", .files = "overview"},
    {"throughput", {"within", "bucket"}, 2, .files = "throughput"},
    {"definitions", .files = "definitions"},

    {"find", {"text"}, 1, .files = "find"},
    {"sagas", {SAGA_FILTERS}, .files = "matching by_age page"},
    {"search", {SAGA_FILTERS, "beginnings"}, .files = "matching by_id page"},
    {"cases", {"kind", "whose", "after_at", "after_id", "after_command", "after_kind", "limit", "definition"},
     .files = "cases"},
    {"orphans", {"after_id", "after_reference", "text"}, .files = "orphans"},
    {"dismissals", {"text"}, .sql =
     ROWS("SELECT * FROM saga_dismissals WHERE $1 IS NULL"
          " OR strpos(lower(concat(effect_id, ' ', reference)), lower(btrim($1) COLLATE \"C\")) > 0"
          " ORDER BY dismissed_at DESC LIMIT 50")},

    {"saga", {"saga_id"}, 1, .files = "without_data family summary saga"},
    {"saga-with-data", {"saga_id"}, 1, .files = "with_data family summary saga"},
    {"choices", {"saga_id"}, 1, .sql = ROWS("SELECT * FROM saga_choices($1)")},
    {"history", {"saga_id", "from", "to"}, 3, .sql =
     ROWS("SELECT * FROM saga_history WHERE saga_id = $1 AND version BETWEEN $2::bigint AND $3::bigint"
          " ORDER BY version LIMIT 100")},
    {"data", {"saga_id", "from", "to"}, 3, .files = "data"},
    {"input", {"saga_id"}, 1, .sql =
     ROWS("SELECT left(CASE WHEN length(data::text) <= 4000 THEN jsonb_pretty(data) ELSE data::text END, 20000) AS text"
          " FROM saga_data WHERE saga_id = $1 AND kind IN ('input', 'amended_input') ORDER BY version DESC LIMIT 1")},

    {"assign", {"saga_id", "version", "note", "owner"}, 3, .writes = true, .sql =
     "SELECT to_json(r) FROM saga_assign($1, $4, $3, $2::bigint) r"},
    {"resolve", {"saga_id", "version", "note", "command", "resolution", "result"}, 5, .writes = true, .sql =
     "SELECT to_json(r) FROM saga_resolve($1, $4, $5, $3, $6::jsonb, $2::bigint) r"},
    {"cancel", {"saga_id", "version", "note"}, 3, .writes = true, .sql =
     "SELECT to_json(r) FROM saga_cancel($1, $3, $2::bigint) r"},
    {"amend", {"saga_id", "version", "note", "patch"}, 4, .writes = true, .sql =
     "SELECT to_json(r) FROM saga_amend($1, $4::jsonb, $3, $2::bigint) r"},
    {"migrate", {"saga_id", "version", "note", "to_version"}, 4, .writes = true, .sql =
     "SELECT to_json(r) FROM saga_migrate($1, $4::int, $3, $2::bigint) r"},
    {"note", {"saga_id", "note"}, 2, .writes = true, .sql =
     "SELECT json_build_object('disposition', 'applied', 'version', saga_note($1, $2))"},
    {"dismiss", {"effect_id", "note"}, 2, .writes = true, .sql =
     "SELECT json_build_object('dismissed', saga_dismiss($1, $2))"},
};
/* clang-format on */

const struct query *query_named(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(queries); i++)
        if (text_equal(queries[i].name, name))
            return &queries[i];
    return NULL;
}

char *query_text(const struct query *query)
{
    GString *text = g_string_new(query->sql);
    g_auto(GStrv) names = text_split(query->files, " ");

    for (char **name = names; *name; name++) {
        g_autofree char *path = g_strdup_printf("/%s.sql", *name);

        for (const struct asset *file = sql_files; file->path; file++)
            if (text_equal(file->path, path))
                g_string_append(text, file->text);
    }
    return g_string_free(text, false);
}
