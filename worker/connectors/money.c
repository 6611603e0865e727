#include "money.h"

#include "common/json.h"

#include <ctype.h>
#include <math.h>

#define DIGITS "0123456789"
#define MAX_WHOLE_DIGITS 15
#define AMOUNT_LIMIT 1e15 /* a double is exact below it, and an amount can be scaled without overflow */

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

/* The number times 10 to the `decimals`, or -1 if it is not plain digits or that is not whole. */
static int64_t scaled(const char *decimal, int decimals)
{
    size_t whole = decimal ? strspn(decimal, DIGITS) : 0;

    if (whole == 0 || whole > MAX_WHOLE_DIGITS)
        return -1;

    const char *fraction = decimal + whole;
    int64_t number = 0;

    if (*fraction == '.')
        fraction++;
    for (size_t i = 0; i < whole; i++)
        number = number * 10 + (decimal[i] - '0');
    for (; decimals > 0; decimals--)
        number = number * 10 + (isdigit((unsigned char)*fraction) ? *fraction++ - '0' : 0);
    return fraction[strspn(fraction, "0")] == '\0' ? number : -1;
}

static int64_t whole_number(const json_t *value)
{
    if (json_is_string(value))
        return scaled(json_string_value(value), 0);

    double number = json_number_value(value);

    return number > 0 && number < AMOUNT_LIMIT && number == floor(number) ? (int64_t)number : -1;
}

const char *money_read(const json_t *object, struct money *money)
{
    money->amount = whole_number(json_object_get(object, "amount"));
    if (money->amount <= 0)
        return "\"amount\" must be a positive integer of minor units with at most 15 digits, such as 1999 "
               "for "
               "19.99 USD";
    if (!set_currency(money, json_text_at(object, "currency")))
        return "\"currency\" must be a three-letter code";
    return NULL;
}

bool money_from_decimal(const char *decimal, const char *currency, struct money *money)
{
    if (!set_currency(money, currency))
        return false;
    money->amount = scaled(decimal, money_decimals(money));
    return money->amount >= 0;
}

bool money_is_in(const struct money *money, const char *currency)
{
    return currency && strcasecmp(currency, money->currency) == 0;
}
