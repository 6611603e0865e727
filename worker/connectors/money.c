#include "money.h"

#include "dialogue.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"
#define MAX_WHOLE_DIGITS 12

static bool set_currency(struct money *money, const char *currency)
{
    if (!currency || strlen(currency) != 3)
        return false;
    for (size_t i = 0; i < sizeof money->currency; i++)
        money->currency[i] = (char)toupper((unsigned char)currency[i]);
    return strspn(money->currency, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") == 3;
}

int money_decimals(const struct money *money)
{
    if (word_in(money->currency, "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX VND VUV XAF XOF XPF"))
        return 0;
    return word_in(money->currency, "BHD IQD JOD KWD LYD OMR TND") ? 3 : 2;
}

const char *money_read(const json_t *object, struct money *money)
{
    money->amount = json_integer_value(json_object_get(object, "amount"));
    if (money->amount <= 0)
        return "\"amount\" must be a positive integer of minor units, such as 1999 for 19.99 USD";
    if (!set_currency(money, json_text_at(object, "currency")))
        return "\"currency\" must be a three-letter code";
    return NULL;
}

bool money_from_decimal(const char *decimal, const char *currency, struct money *money)
{
    size_t whole = decimal ? strspn(decimal, DIGITS) : 0;

    if (whole == 0 || whole > MAX_WHOLE_DIGITS || !set_currency(money, currency))
        return false;

    const char *fraction = decimal + whole;

    if (*fraction == '.')
        fraction++;
    money->amount = 0;
    for (size_t i = 0; i < whole; i++)
        money->amount = money->amount * 10 + (decimal[i] - '0');
    for (int i = money_decimals(money); i > 0; i--)
        money->amount = money->amount * 10 + (isdigit((unsigned char)*fraction) ? *fraction++ - '0' : 0);
    return fraction[strspn(fraction, "0")] == '\0';
}

bool money_is_in(const struct money *money, const char *currency)
{
    return currency && strcasecmp(currency, money->currency) == 0;
}
