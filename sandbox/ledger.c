/* Two append-only records: what the providers did, and what they were asked. */
#include "sandbox.h"

#define MAX_FIELDS 12

/* A row is kept as its values, each ending in a NUL, and becomes JSON only when someone asks for it. */
struct row {
    int64_t at_ms;
    json_int_t numbers[2];
    const char *command; /* if not NULL, its payload is the row's details */
    char texts[];
};

struct journal {
    json_t *(*describe)(const char *const *texts, const json_int_t *numbers);
    size_t text_count; /* the first is the saga's id */
    struct row **rows;
    size_t count;
};

static const char *or_null(const char *text)
{
    return *text ? text : NULL;
}

static json_t *describe_entry(const char *const *texts, const json_int_t *numbers)
{
    return json_pack("{ss ss ss ss ss ss ss? sI so so?}", "saga_id", texts[0], "provider", texts[1],
                     "service", texts[2], "action", texts[3], "effect_id", texts[4], "object_id", texts[5],
                     "currency", or_null(texts[6]), "change", numbers[0], "amount",
                     *texts[6] ? json_integer(numbers[1]) : json_null(), "details",
                     json_loads(texts[7], 0, NULL));
}

static json_t *describe_request(const char *const *texts, const json_int_t *numbers)
{
    return json_pack("{ss ss ss ss ss ss so? ss? sb sI}", "saga_id", texts[0], "provider", texts[1],
                     "service", texts[2], "action", texts[3], "mode", texts[4], "key", texts[5],
                     "traceparent", json_string(or_null(texts[6])), "fault", or_null(texts[7]), "undo",
                     (int)numbers[0], "status", numbers[1]);
}

static struct journal ledger = {.describe = describe_entry, .text_count = 8};
static struct journal requests = {.describe = describe_request, .text_count = 8};

static struct row *append(struct journal *journal, const char *const texts[MAX_FIELDS], json_int_t first,
                          json_int_t second)
{
    size_t size = sizeof(struct row);

    for (size_t i = 0; i < MAX_FIELDS && texts[i]; i++)
        size += strlen(texts[i]) + 1;

    struct row *row = must(malloc(size));
    char *end = row->texts;

    *row = (struct row){clock_ms(), {first, second}, NULL};
    for (size_t i = 0; i < MAX_FIELDS && texts[i]; i++)
        end = stpcpy(end, texts[i]) + 1;

    /* It doubles whenever the count is a power of two. */
    if ((journal->count & (journal->count - 1)) == 0)
        journal->rows = must(reallocarray(journal->rows, 2 * journal->count + 1, sizeof(struct row *)));
    journal->rows[journal->count++] = row;
    return row;
}

static void write_row(FILE *out, const struct journal *journal, size_t index)
{
    const struct row *row = journal->rows[index];
    const char *texts[MAX_FIELDS] = {row->texts};

    for (size_t i = 1; i < journal->text_count; i++)
        texts[i] = strchr(texts[i - 1], '\0') + 1;

    json_t *object = journal->describe(texts, row->numbers);

    if (row->command) {
        json_auto_t *command = json_loads(row->command, 0, NULL);
        json_t *payload = json_object_get(command, "payload");

        if (json_is_object(payload) || json_is_array(payload))
            json_object_set(object, "details", payload);
    }
    set_number(object, "seq", (json_int_t)index + 1);
    set_number(object, "at_ms", row->at_ms);
    if (json_dumpf(object, out, JSON_COMPACT) != 0)
        (void)fputs("null", out);
    json_decref(object);
}

static void reply_rows(struct call *call, const struct journal *journal)
{
    const char *saga_id = call_query(call, "saga_id");
    FILE *out = must(open_memstream(&call->reply, &call->reply_size));
    const char *separator = "";

    (void)fputc('[', out);
    for (size_t i = 0; i < journal->count; i++) {
        if (saga_id && !same(saga_id, journal->rows[i]->texts))
            continue;
        (void)fputs(separator, out);
        write_row(out, journal, i);
        separator = ",\n";
    }
    (void)fputs("]\n", out);
    call->status = fclose(out) == 0 ? 200 : 500;
}

static struct row *append_entry(struct entry entry, const char *details)
{
    return append(&ledger,
                  (const char *[MAX_FIELDS]){entry.saga_id, entry.provider, entry.service, entry.action,
                                             entry.effect_id, entry.object_id, entry.currency, details},
                  entry.change, entry.amount);
}

void ledger_add_detailed(struct entry entry, const json_t *details)
{
    char *text = json_dumps(details, JSON_COMPACT);

    append_entry(entry, text ? text : "");
    free(text);
}

void ledger_add_command(struct entry entry, const char *command)
{
    append_entry(entry, "")->command = command;
}

void ledger_add(struct entry entry)
{
    ledger_add_detailed(entry, NULL);
}

void ledger_note_request(const struct call *call)
{
    append(&requests,
           (const char *[MAX_FIELDS]){call->saga_id, call->provider->name, call->service, call->action,
                                      call->lookup ? "lookup" : "execute", call->key,
                                      call_header(call, "traceparent"), text_of(call->fault, "fault")},
           call->undo, call->status);
}

void ledger_reply(struct call *call)
{
    reply_rows(call, &ledger);
}

void ledger_reply_requests(struct call *call)
{
    reply_rows(call, &requests);
}
