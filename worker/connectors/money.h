/* Money is a whole number of a currency's minor units, as ISO 4217 counts them. It is never a float. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

struct money {
    int64_t amount;
    char currency[4]; /* in capitals */
};

/*
 * Reads "amount" and "currency". Returns NULL, or what is wrong with them. 6796, 6796.00, "6796" and
 * "6796.00" are the same amount, since SQL and its drivers give all four.
 */
const char *money_read(const json_t *object, struct money *money);

/* "7.33" USD is 733. False for NULL, for anything but plain digits, and for a part of a minor unit. */
bool money_from_decimal(const char *decimal, const char *currency, struct money *money);

/* Whether `currency`, in either case, is this money's. */
bool money_is_in(const struct money *money, const char *currency);

int money_decimals(const struct money *money);
