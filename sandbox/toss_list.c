/* Toss's listing of transactions: a row for each approval and each cancellation, oldest first, in Korean
 * time. */
#include "sandbox.h"

#include <time.h>

#define KOREA_SECONDS (9 * 3600L)
#define DATE_FORMAT "%Y-%m-%dT%H:%M:%S"
#define DATE_LENGTH 19

static json_t *transactions;

json_t *toss_now(void)
{
    time_t korean = clock_ms() / SECOND_MS + KOREA_SECONDS;
    char at[32];

    (void)strftime(at, sizeof at, DATE_FORMAT "+09:00", gmtime(&korean));
    return json_string(at);
}

void toss_keep_transaction(const json_t *payment, json_int_t amount)
{
    json_array_append_new(
        member(&transactions, "", json_array),
        json_pack("{ss ss ss ss ss sI ss so}", "transactionKey", text_of(payment, "lastTransactionKey"),
                  "paymentKey", text_of(payment, "paymentKey"), "orderId", text_of(payment, "orderId"),
                  "method", json_object_get(payment, "virtualAccount") ? "가상계좌" : "카드", "status",
                  text_of(payment, "status"), "amount", amount, "currency", "KRW", "transactionAt",
                  toss_now()));
}

static bool is_date(const char *text)
{
    struct tm parts;
    const char *rest = text ? strptime(text, DATE_FORMAT, &parts) : NULL;

    return rest && !*rest && strlen(text) == DATE_LENGTH;
}

json_t *toss_transactions(const struct call *call)
{
    const char *start = call_query(call, "startDate");
    const char *end = call_query(call, "endDate");
    const char *after = call_query(call, "startingAfter");
    size_t limit = call_query(call, "limit") ? strtoul(call_query(call, "limit"), NULL, 10) : 100;
    size_t index;
    json_t *row;

    if (!is_date(start) || !is_date(end) || limit < 1 || limit > 5000)
        return NULL;

    json_t *page = json_array();

    json_array_foreach (json_object_get(transactions, ""), index, row) {
        const char *at = text_of(row, "transactionAt");

        if (after)
            after = same(text_of(row, "transactionKey"), after) ? NULL : after;
        else if (json_array_size(page) < limit && strncmp(at, start, DATE_LENGTH) >= 0 &&
                 strncmp(at, end, DATE_LENGTH) <= 0)
            json_array_append(page, row);
    }
    return page;
}
