/* Two append-only records: what the providers did, and what they were asked. */
#include "sandbox.h"

/* Rows are kept as text, a fifth of the size of the objects. */
struct journal {
    json_t *rows;
    json_t *rows_by_saga;
};

static struct journal ledger;
static struct journal requests;

static void append(struct journal *journal, const char *saga_id, json_t *row)
{
    if (!journal->rows)
        journal->rows = must(json_array());
    set_number(row, "seq", (json_int_t)json_array_size(journal->rows) + 1);
    set_number(row, "at_ms", clock_ms());

    char *text = json_dumps(row, JSON_COMPACT);
    json_t *line = json_string_nocheck(text);

    json_array_append(member(&journal->rows_by_saga, saga_id, json_array), line);
    json_array_append_new(journal->rows, line);
    json_decref(row);
    free(text);
}

static void reply_rows(struct call *call, const struct journal *journal)
{
    const char *saga_id = call_query(call, "saga_id");
    const json_t *rows = saga_id ? json_object_get(journal->rows_by_saga, saga_id) : journal->rows;
    FILE *out = must(open_memstream(&call->reply, &call->reply_size));
    size_t index;
    json_t *line;

    (void)fputc('[', out);
    json_array_foreach (rows, index, line)
        (void)fprintf(out, "%s%s", index > 0 ? ",\n" : "", json_string_value(line));
    (void)fputs("]\n", out);
    call->status = fclose(out) == 0 ? 200 : 500;
}

void ledger_add(struct entry entry)
{
    bool money = *entry.currency;

    append(&ledger, entry.saga_id,
           json_pack("{ss ss ss ss ss ss si so ss?}", "provider", entry.provider, "service", entry.service,
                     "action", entry.action, "saga_id", entry.saga_id, "effect_id", entry.effect_id,
                     "object_id", entry.object_id, "change", entry.change, "amount",
                     money ? json_integer(entry.amount) : json_null(), "currency",
                     money ? entry.currency : NULL));
}

void ledger_note_request(const struct call *call)
{
    append(&requests, call->saga_id,
           json_pack("{ss ss ss ss ss sb ss so? so? si}", "provider", call->provider->name, "service",
                     call->service, "action", call->action, "saga_id", call->saga_id, "mode",
                     call->lookup ? "lookup" : "execute", "undo", call->undo, "key", call->key, "traceparent",
                     *call_header(call, "traceparent") ? json_string(call_header(call, "traceparent")) : NULL,
                     "fault", json_incref(json_object_get(call->fault, "fault")), "status",
                     (int)call->status));
}

void ledger_reply(struct call *call)
{
    reply_rows(call, &ledger);
}

void ledger_reply_requests(struct call *call)
{
    reply_rows(call, &requests);
}
