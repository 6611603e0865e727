/* Stripe's forms, and what it refuses in them: unknown names, bad values, long texts, and amounts. */
#include "stripe.h"

#include <ctype.h>

#define MAX_KEY_LENGTH 255
#define MAX_METADATA_KEYS 50
#define MAX_METADATA_KEY_LENGTH 40
#define MAX_METADATA_VALUE_LENGTH 500
#define MAX_AMOUNT_DIGITS 12

#define ONLY_TO_CONFIRM "error_on_requires_action|off_session|return_url"
#define OF_AN_INTENT "allowed_payment_method_types|capture_method|payment_method|receipt_email"
#define TO_UPDATE OF_AN_INTENT "|amount|currency|customer|description|metadata"

/* The part of each call's parameters that the sandbox knows. Any call takes `expand`. */
static const struct {
    const char *action;
    const char *names;
} accepted[] = {
    {"create", TO_UPDATE "|" ONLY_TO_CONFIRM "|automatic_payment_methods|confirm"},
    {"update", TO_UPDATE},
    {"confirm", OF_AN_INTENT "|" ONLY_TO_CONFIRM},
    {"capture", "amount_to_capture|metadata"},
    {"cancel", "cancellation_reason"},
    {"search", "query|limit"},
    {"refund", "amount|charge|metadata|payment_intent|reason"},
    {"list_refunds", "charge|limit|payment_intent"},
    {"list_intents", "created|limit|starting_after"},
    {"list_events", "created|limit|starting_after|types"},
    {"list_disputes", "charge|limit|payment_intent|starting_after"},
};

static const struct {
    const char *name;
    const char *values;
} choices[] = {
    {"cancellation_reason", "abandoned|duplicate|fraudulent|requested_by_customer"},
    {"capture_method", "automatic|automatic_async|manual"},
    {"confirm", "true|false"},
    {"error_on_requires_action", "true|false"},
    {"off_session", "true|false|one_off|recurring"},
    {"reason", "duplicate|fraudulent|requested_by_customer"},
};

static const char currencies[] =
    "aed|afn|all|amd|ang|aoa|ars|aud|awg|azn|bam|bbd|bdt|bgn|bhd|bif|bmd|bnd|bob|brl|bsd|bwp|byn|bzd|cad|cdf|"
    "chf|clp|cny|cop|crc|cve|czk|djf|dkk|dop|dzd|egp|etb|eur|fjd|fkp|gbp|gel|gip|gmd|gnf|gtq|gyd|hkd|hnl|htg|"
    "huf|idr|ils|inr|isk|jmd|jod|jpy|kes|kgs|khr|kmf|krw|kwd|kyd|kzt|lak|lbp|lkr|lrd|lsl|mad|mdl|mga|mkd|mmk|"
    "mnt|mop|mur|mvr|mwk|mxn|myr|mzn|nad|ngn|nio|nok|npr|nzd|omr|pab|pen|pgk|php|pkr|pln|pyg|qar|ron|rsd|rub|"
    "rwf|sar|sbd|scr|sek|sgd|shp|sle|sos|srd|std|szl|thb|tjs|tnd|top|try|ttd|twd|tzs|uah|ugx|usd|uyu|uzs|vnd|"
    "vuv|wst|xaf|xcd|xof|xpf|yer|zar|zmw";

/* Stripe's minimum is about 0.50 USD in any currency. Those that are not listed have 50 here. */
static const struct {
    const char *currencies;
    json_int_t amount;
} minimums[] = {
    {"gbp", 30},     {"aed|myr|ron|pln", 200}, {"dkk", 250},  {"nok|sek", 300}, {"hkd", 400},
    {"krw", 700},    {"mxn|thb", 1000},        {"czk", 1500}, {"vnd", 13000},   {"huf", 17500},
    {"idr", 800000},
};

/* Decodes `size` bytes of a form. */
static char *unescape(const char *text, size_t size)
{
    char *copy = must(strndup(text, size));

    for (char *plus = copy; (plus = strchr(plus, '+'));)
        *plus = ' ';

    char *plain = must(curl_easy_unescape(NULL, copy, 0, NULL));

    free(copy);
    return plain;
}

json_t *stripe_parse_form(const char *at)
{
    json_t *form = json_object();

    for (; *at; at += strspn(at, "&")) {
        size_t size = strcspn(at, "&");
        size_t name_size = strcspn(at, "=&");
        size_t value_at = name_size < size ? name_size + 1 : size;
        char *name = unescape(at, name_size);
        char *value = unescape(at + value_at, size - value_at);

        set_text(form, name, value);
        curl_free(name);
        curl_free(value);
        at += size;
    }
    return form;
}

/* Replies, and returns false. */
static bool fail(struct call *call, const char *code, const char *problem, const char *name)
{
    char *message = format("%s: %s", problem, name);

    stripe_refuse(call, code, message);
    free(message);
    return false;
}

static bool is_accepted(const char *action, const char *name)
{
    char *root = must(strndup(name, strcspn(name, "[")));
    bool nests =
        among(root, "allowed_payment_method_types|automatic_payment_methods|created|expand|metadata|types");
    bool found = same(root, "expand");

    for (size_t i = 0; i < LENGTH_OF(accepted); i++)
        found |= same(accepted[i].action, action) && among(root, accepted[i].names);
    found &= nests != same(root, name);
    free(root);
    return found;
}

static bool check_param(struct call *call, const char *name, const char *value)
{
    bool is_metadata = strncmp(name, "metadata[", strlen("metadata[")) == 0;

    if (!is_accepted(call->action, name))
        return fail(call, "parameter_unknown", "Received unknown parameter", name);
    if (!*value && !is_metadata)
        return fail(call, "parameter_invalid_empty", "This cannot be empty", name);
    if (is_metadata && (characters_in(name) > strlen("metadata[]") + MAX_METADATA_KEY_LENGTH ||
                        characters_in(value) > MAX_METADATA_VALUE_LENGTH))
        return fail(call, NULL, "Metadata keys can have up to 40 characters, and values up to 500", name);
    if (characters_in(value) > (same(name, "description") ? 1000 : 5000))
        return fail(call, NULL, "Invalid string, which is too long", name);
    if (among(name, "amount|amount_to_capture|limit") &&
        (*value == '0' || value[strspn(value, "0123456789")]))
        return fail(call, "parameter_invalid_integer", "Invalid positive integer", name);
    if (among(name, "amount|amount_to_capture") && strlen(value) > MAX_AMOUNT_DIGITS)
        return fail(call, "amount_too_large", "The amount is too large", name);
    if (same(name, "limit") && strtoll(value, NULL, 10) > 100)
        return fail(call, "parameter_invalid_integer", "This must be at most 100", name);
    if (same(name, "receipt_email") && !strchr(value, '@'))
        return fail(call, "email_invalid", "Invalid email address", name);
    if (same(name, "return_url") && !strstr(value, "://"))
        return fail(call, "url_invalid", "Not a valid URL", name);
    if (same(name, "payment_method") && strncmp(value, "pm_", 3) != 0)
        return fail(call, "resource_missing", "No such PaymentMethod", value);
    if (same(call->action, "create") && among(name, ONLY_TO_CONFIRM) &&
        !same(text_of(call->params, "confirm"), "true"))
        return fail(call, NULL, "This can only be used with confirm=true", name);
    for (size_t i = 0; i < LENGTH_OF(choices); i++)
        if (same(name, choices[i].name) && !among(value, choices[i].values))
            return fail(call, NULL, "Invalid value", name);
    return true;
}

/* Stripe takes a currency in either case, and shows it in small letters. */
static bool check_price(struct call *call)
{
    char currency[5] = "";
    const char *given =
        text_of(json_object_get(call->params, "currency") ? call->params : call->object, "currency");
    json_int_t amount = stripe_amount(call, "amount", number_of(call->object, "amount"));
    json_int_t minimum = 50;

    for (size_t i = 0; i < sizeof currency - 1 && given[i]; i++)
        currency[i] = (char)tolower((unsigned char)given[i]);
    for (size_t i = 0; i < LENGTH_OF(minimums); i++)
        minimum = among(currency, minimums[i].currencies) ? minimums[i].amount : minimum;
    if (amount == 0 || !*currency)
        return fail(call, "parameter_missing", "Missing required param", *currency ? "amount" : "currency");
    if (!among(currency, currencies))
        return fail(call, NULL, "Invalid currency", currency);
    if (amount < minimum)
        return fail(call, "amount_too_small", "The amount is below the minimum for this currency", currency);
    if ((among(currency, "bhd|jod|kwd|omr|tnd") && amount % 10 != 0) ||
        (among(currency, "isk|ugx") && amount % 100 != 0))
        return fail(call, NULL, "The amount has too many decimals for this currency", currency);
    set_text(call->params, "currency", currency);
    return true;
}

static size_t metadata_count_after(const struct call *call)
{
    json_t *object = json_pack("{s{}}", "metadata");

    if (!same(call->action, "refund"))
        json_object_update(json_object_get(object, "metadata"), json_object_get(call->object, "metadata"));
    stripe_copy_metadata(call, object);

    size_t count = json_object_size(json_object_get(object, "metadata"));

    json_decref(object);
    return count;
}

bool stripe_check_params(struct call *call)
{
    const char *name;
    json_t *value;

    if (strlen(call->key) > MAX_KEY_LENGTH)
        return fail(call, NULL, "This can have up to 255 characters", "Idempotency-Key");
    json_object_foreach (call->params, name, value)
        if (!check_param(call, name, text_of(call->params, name)))
            return false;
    if (metadata_count_after(call) > MAX_METADATA_KEYS)
        return fail(call, NULL, "This can have up to 50 keys", "metadata");
    return !among(call->action, "create|update") || check_price(call);
}
