#include "executor/command.h"

#include "pg/json.h"

/*
 * An effect id is SAGA-STEP-NNTOKEN: up to 20 characters of the saga's id, 14
 * of the step's name, and the step's index and the saga's random token in hex.
 * A key adds "-d" or "-u" (do or undo) and its number. Providers keep both, so
 * this form can never change for a saga that has started.
 */
#define SAGA_PART 20
#define STEP_PART 14
#define KEY_DIGITS 8
#define KEY_SIZE 72

static bool IsPlain(char letter)
{
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
           (letter >= '0' && letter <= '9') || letter == '-';
}

static char *PutHex(char *next, uint64 number, int digits)
{
    while (digits-- > 0)
        *next++ = "0123456789abcdef"[(number >> (4 * digits)) & 0xf];
    return next;
}

char *EffectId(const char *sagaId, int64 token, int step, const char *stepName)
{
    char *id = palloc(KEY_SIZE);
    char *next = id;

    for (; *sagaId != '\0' && next < id + SAGA_PART; sagaId++) {
        if (IsPlain(*sagaId))
            *next++ = *sagaId;
        else if (next > id && next[-1] != '_')
            *next++ = '_';
    }
    if (next > id)
        *next++ = '-';
    for (int i = 0; i < STEP_PART && stepName[i] != '\0'; i++)
        *next++ = stepName[i];
    *next++ = '-';
    *PutHex(PutHex(next, step, 2), token, 16) = '\0';
    return id;
}

PG_FUNCTION_INFO_V1(saga_effect_id);
Datum saga_effect_id(PG_FUNCTION_ARGS)
{
    PG_RETURN_TEXT_P(cstring_to_text(EffectId(TextArgument(fcinfo, 0), PG_GETARG_INT64(1),
                                              PG_GETARG_INT32(2) - 1, TextArgument(fcinfo, 3))));
}

static char *IdempotencyKey(const char *effectId, bool undo, int32 key)
{
    char *text = palloc(KEY_SIZE);
    char *next = text + strlcpy(text, effectId, KEY_SIZE);

    *next++ = '-';
    *next++ = undo ? 'u' : 'd';
    pg_ltoa(key + 1, next);
    return text;
}

int32 KeyNamedBy(const LockedSaga *locked, int step, bool undo, const char *idempotencyKey)
{
    if (idempotencyKey == NULL)
        return KEY_UNNAMED;

    const char *effectId =
        EffectId(locked->id, locked->token, step, locked->definition->plan.steps[step].name);
    size_t prefix = strlen(effectId) + 2;
    size_t length = strlen(idempotencyKey);

    if (length <= prefix || length > prefix + KEY_DIGITS)
        return KEY_FOREIGN;

    int32 named = (int32)strtol(idempotencyKey + prefix, NULL, 10);

    return named > 0 && strcmp(idempotencyKey, IdempotencyKey(effectId, undo, named - 1)) == 0 ? named
                                                                                               : KEY_FOREIGN;
}

Jsonb *ErasedValue(void)
{
    return JsonFinish(&(JsonObject){0});
}

void DeliveryColumns(const Delivery *delivery, Value columns[COMMAND_COLUMNS])
{
    const Definition *definition = delivery->definition;
    const CommandSpec *command = CommandSpecOf(definition, delivery->step, delivery->undo);
    const char *step = definition->plan.steps[delivery->step].name;
    const char *effectId = EffectId(delivery->sagaId, delivery->token, delivery->step, step);
    Value values[COMMAND_COLUMNS] = {
        TextValue(delivery->sagaId),
        TextValue(command->name),
        TextValue(definition->name),
        TextValue(step),
        BigintValue(delivery->version),
        TextValue(definition->specs[delivery->step].queue),
        TextValue(delivery->isLookup ? command->lookup : command->action),
        TextValue(delivery->isLookup ? "lookup" : "execute"),
        BoolValue(delivery->undo),
        BigintValue(delivery->attempt),
        TextValue(effectId),
        TextValue(IdempotencyKey(effectId, delivery->undo, delivery->key)),
        delivery->payload.isNull ? JsonbDatumValue(ErasedValue()) : delivery->payload,
        delivery->result,
        delivery->expiresAt,
        delivery->meta,
    };

    memcpy(columns, values, sizeof(values));
}

static void PutValue(JsonObject *object, const char *key, Value value)
{
    if (value.isNull)
        JsonPutText(object, key, NULL);
    else if (value.type == TEXTOID)
        JsonPutText(object, key, TextDatumGetCString(value.datum));
    else if (value.type == INT8OID)
        JsonPutInteger(object, key, DatumGetInt64(value.datum));
    else if (value.type == BOOLOID)
        JsonPutBool(object, key, DatumGetBool(value.datum));
    else
        JsonPutJsonb(object, key, DatumGetJsonbP(value.datum));
}

Jsonb *CommandJson(LockedSaga *locked, int step, bool undo, int32 attempt)
{
    static const char *const names[COMMAND_COLUMNS] = {"saga_id", "command", "definition", "step",
                                                       "version", "queue",   "action",     "mode",
                                                       "undo",    "attempt", "effect_id",  "idempotency_key",
                                                       "payload", "result",  "expires_at", "meta"};
    const Command *command = CommandOf(&locked->saga, step, undo);
    Value columns[COMMAND_COLUMNS];
    JsonObject object = {0};

    DeliveryColumns(&(Delivery){.sagaId = locked->id,
                                .definition = locked->definition,
                                .token = locked->token,
                                .step = step,
                                .undo = undo,
                                .attempt = attempt,
                                .key = command->keys.current,
                                .version = command->issuedVersion,
                                .payload = JsonbDatumValue(SagaPayload(locked, step)),
                                .result = JsonbDatumValue(SagaResult(locked, step)),
                                .expiresAt = NullValue(TIMESTAMPTZOID),
                                .meta = JsonbDatumValue(SagaMeta(locked))},
                    columns);
    for (int i = 0; i < COMMAND_COLUMNS; i++)
        PutValue(&object, names[i], columns[i]);
    return JsonFinish(&object);
}
