#include "definition/facts.h"

#include "utils/builtins.h"

#include "pg/json.h"

#define CURRENCY_LETTERS 3

/* A tenant's number is as good a label as its name. */
static char *LabelText(const JsonbValue *value)
{
    if (value->type == jbvNumeric)
        return DatumGetCString(DirectFunctionCall1(numeric_out, NumericGetDatum(value->val.numeric)));
    if (value->type == jbvBool)
        return value->val.boolean ? "true" : "false";
    return JsonString(value);
}

/* In capitals, though Stripe writes "usd". NULL for anything but three letters. */
static char *CurrencyCode(const JsonbValue *value)
{
    char *code = JsonString(value);

    if (code == NULL || strlen(code) != CURRENCY_LETTERS)
        return NULL;
    for (char *letter = code; *letter != '\0'; letter++) {
        *letter = (char)pg_ascii_toupper((unsigned char)*letter);
        if (*letter < 'A' || *letter > 'Z')
            return NULL;
    }
    return code;
}

const char *CheckFact(const Fact *fact, const JsonbValue *value)
{
    int64 amount;

    if (value->type == jbvNull)
        return NULL;
    if (fact->kind == FACT_AMOUNT)
        return JsonInteger(value, &amount) ? NULL : "must be a whole number of minor units";
    if (fact->kind == FACT_CURRENCY)
        return CurrencyCode(value) != NULL ? NULL : "must be an ISO 4217 code, such as \"USD\"";
    if (LabelText(value) == NULL)
        return psprintf("must be text, not %s", JsonTypePhrase(value));
    return strlen(LabelText(value)) > MAX_ID_BYTES ? psprintf("is longer than %d bytes", MAX_ID_BYTES) : NULL;
}

const char *EvaluateFacts(const List *facts, Jsonb *document, SagaFacts *values)
{
    JsonObject labels = {0};
    bool hasLabels = false;

    *values = (SagaFacts){0};
    foreach_ptr (const Fact, fact, facts) {
        JsonbValue *value = fact->constant;
        const char *complaint = fact->path == NULL ? NULL : EvaluatePath(fact->path, document, &value);

        if (complaint == NULL)
            complaint = CheckFact(fact, value);
        if (complaint != NULL)
            return psprintf("%s\"%s\": %s", fact->kind == FACT_LABEL ? "label " : "", fact->name, complaint);
        if (value->type == jbvNull)
            continue;
        if (fact->kind == FACT_AMOUNT)
            values->hasAmount = JsonInteger(value, &values->amount);
        else if (fact->kind == FACT_CURRENCY)
            values->currency = CurrencyCode(value);
        else
            JsonPutText(&labels, fact->name, LabelText(value));
        hasLabels |= fact->kind == FACT_LABEL;
    }
    values->labels = hasLabels ? JsonFinish(&labels) : NULL;
    return NULL;
}
