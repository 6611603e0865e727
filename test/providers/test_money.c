#include "connectors/money.h"
#include "tap.h"

static const struct {
    const char *decimal;
    const char *currency;
    int64_t amount; /* -1 if it is refused */
} prices[] = {
    {"19.99", "USD", 1999},     {"0.29", "usd", 29},     {"1.1", "USD", 110},
    {"7", "USD", 700},          {"7.3300", "USD", 733},  {"45000", "KRW", 45000},
    {"45000.00", "KRW", 45000}, {"1.234", "KWD", 1234},  {"999999999999.99", "USD", 99999999999999},
    {"7.335", "USD", -1},       {"1.5", "JPY", -1},      {"-1.00", "USD", -1},
    {"1e3", "USD", -1},         {"1,000.00", "USD", -1}, {"", "USD", -1},
    {".5", "USD", -1},          {"1.00 ", "USD", -1},    {"99999999999999999999", "USD", -1},
    {"1.00", "US", -1},         {"1.00", "원", -1},
};

static const struct {
    const char *json;
    int64_t amount;
} payloads[] = {
    {"{\"amount\": 1999, \"currency\": \"usd\"}", 1999},
    {"{\"amount\": 6796.00, \"currency\": \"usd\"}", 6796},
    {"{\"amount\": \"6796\", \"currency\": \"usd\"}", 6796},
    {"{\"amount\": \"6796.00\", \"currency\": \"usd\"}", 6796},
    {"{\"amount\": 1e3, \"currency\": \"usd\"}", 1000},
    {"{\"amount\": 999999999999999, \"currency\": \"usd\"}", 999999999999999},
    {"{\"amount\": 1000000000000000, \"currency\": \"usd\"}", -1},
    {"{\"amount\": \"1000000000000000\", \"currency\": \"usd\"}", -1},
    {"{\"amount\": 1e300, \"currency\": \"usd\"}", -1},
    {"{\"amount\": 19.99, \"currency\": \"usd\"}", -1},
    {"{\"amount\": \"19.99\", \"currency\": \"usd\"}", -1},
    {"{\"amount\": 6795.999999999999, \"currency\": \"usd\"}", -1},
    {"{\"amount\": \"6,796\", \"currency\": \"usd\"}", -1},
    {"{\"amount\": \"\", \"currency\": \"usd\"}", -1},
    {"{\"amount\": \"-1\", \"currency\": \"usd\"}", -1},
    {"{\"amount\": true, \"currency\": \"usd\"}", -1},
    {"{\"amount\": 0, \"currency\": \"usd\"}", -1},
    {"{\"amount\": \"0\", \"currency\": \"usd\"}", -1},
    {"{\"amount\": -1, \"currency\": \"usd\"}", -1},
    {"{\"amount\": 1999}", -1},
    {"[]", -1},
};

int main(void)
{
    struct money money;

    for (size_t i = 0; i < G_N_ELEMENTS(prices); i++) {
        bool read = money_from_decimal(prices[i].decimal, prices[i].currency, &money);
        char *name = g_strdup_printf("the price \"%s\" %s", prices[i].decimal, prices[i].currency);

        tap_ok((read ? money.amount : -1) == prices[i].amount, name);
        free(name);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(payloads); i++) {
        json_t *payload = must(json_loads(payloads[i].json, 0, NULL));

        tap_ok((money_read(payload, &money) ? -1 : money.amount) == payloads[i].amount, payloads[i].json);
        json_decref(payload);
    }
    return tap_done();
}
