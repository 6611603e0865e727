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
#define STEP_DIGITS 2
#define TOKEN_DIGITS 16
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
    *PutHex(PutHex(next, step, STEP_DIGITS), token, TOKEN_DIGITS) = '\0';
    return id;
}

bool ReadEffectId(const char *effectId, int64 *token, int *step)
{
    const char *dash = strrchr(effectId, '-');

    if (dash == NULL || strlen(dash + 1) != STEP_DIGITS + TOKEN_DIGITS ||
        strspn(dash + 1, "0123456789abcdef") != STEP_DIGITS + TOKEN_DIGITS)
        return false;
    *token = (int64)strtou64(dash + 1 + STEP_DIGITS, NULL, 16);
    *step = (int)strtol(pnstrdup(dash + 1, STEP_DIGITS), NULL, 16);
    return true;
}

char *IdempotencyKey(const char *effectId, bool undo, int32 key)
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
        EffectId(locked->row.id, locked->row.token, step, locked->definition->plan.steps[step].name);
    size_t prefix = strlen(effectId) + 2;
    size_t length = strlen(idempotencyKey);

    if (length <= prefix || length > prefix + KEY_DIGITS)
        return KEY_FOREIGN;

    int32 named = (int32)strtol(idempotencyKey + prefix, NULL, 10);

    return named > 0 && strcmp(idempotencyKey, IdempotencyKey(effectId, undo, named - 1)) == 0 ? named
                                                                                               : KEY_FOREIGN;
}

void DeliveryColumns(const Delivery *delivery, Value columns[COMMAND_COLUMNS])
{
    const Definition *definition = DefinitionById(delivery->definitionId);
    const CommandSpec *command = CommandSpecOf(definition, delivery->step, delivery->undo);
    const char *step = definition->plan.steps[delivery->step].name;
    const char *effectId = EffectId(delivery->sagaId, delivery->token, delivery->step, step);
    Value values[COMMAND_COLUMNS] = {
        TextValue(delivery->sagaId),
        TextValue(command->name),
        TextValue(definition->row.name),
        TextValue(step),
        BigintValue(delivery->issuedVersion),
        TextValue(definition->specs[delivery->step].queue),
        TextValue(delivery->offer.isLookup ? command->lookup : command->action),
        TextValue(delivery->offer.isLookup ? "lookup" : "execute"),
        BoolValue(delivery->undo),
        BigintValue(delivery->attempt),
        TextValue(effectId),
        TextValue(IdempotencyKey(effectId, delivery->undo, delivery->key)),
        delivery->payload.isNull ? JsonbDatumValue(ErasedValue()) : delivery->payload,
        delivery->result,
        TimeOrNull(delivery->expiresAt),
        delivery->meta,
        BoolValue(delivery->offer.mayRetry),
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
    static const char *const names[COMMAND_COLUMNS] = {
        "saga_id", "command", "definition", "step",    "version",   "queue",
        "action",  "mode",    "undo",       "attempt", "effect_id", "idempotency_key",
        "payload", "result",  "expires_at", "meta",    "may_retry"};
    const Command *command = CommandOf(&locked->saga, step, undo);
    Value columns[COMMAND_COLUMNS];
    JsonObject object = {0};

    DeliveryColumns(&(Delivery){.sagaId = locked->row.id,
                                .definitionId = locked->row.definitionId,
                                .token = locked->row.token,
                                .step = step,
                                .undo = undo,
                                .attempt = attempt,
                                .key = command->keys.current,
                                .issuedVersion = command->issuedVersion,
                                .offer.mayRetry =
                                    !undo && MachineMayRetry(&locked->definition->plan, &locked->saga, step),
                                .payload = JsonbDatumValue(SagaPayload(locked, step, undo)),
                                .result = JsonbDatumValue(SagaResult(locked, step)),
                                .meta = JsonbDatumValue(SagaMeta(locked))},
                    columns);
    for (int i = 0; i < COMMAND_COLUMNS; i++)
        PutValue(&object, names[i], columns[i]);
    return JsonFinish(&object);
}

void CheckStepExists(const Definition *definition, const char *sagaId, int step)
{
    if (step < 0 || step >= definition->plan.stepCount)
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("saga \"%s\" has a command for no step of its definition", sagaId));
}
