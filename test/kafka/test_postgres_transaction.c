#include "tap.h"

#include "transports/postgres_transaction.h"

/* A letter for each statement, in the order of enum stage. */
static const char letters[] = "BLESFWJCR";

#define REFUSED(code) .error = "refused", .sqlstate = (code), .sent = true
#define LOST .error = "lost", .sqlstate = "", .sent = true
#define UNSENT .error = "unsent", .sqlstate = ""
#define RETURNED(json) .sqlstate = "", .sent = true, .result = (json)
#define STORED(name) .sqlstate = "", .sent = true, .outcome = (name), .result = "{\"stored\": 1}"

struct fault {
    char at;
    struct statement_answer answer;
    int times; /* 0 for every time */
};

static const struct test {
    const char *name;
    struct fault faults[2];
    const char *statements;
    const char *result; /* checked if given */
    enum outcome outcome;
    bool lookup;
    bool no_function;
    bool server_down;
} tests[] = {
    {"all goes well", {{0}}, "BLESFC", "{\"room\": 12}", .outcome = OUTCOME_SUCCEEDED},
    {"saga_reject",
     {{'F', {REFUSED("SG011")}, 0}},
     "BLESFWJC",
     "{\"error\": \"refused\"}",
     .outcome = OUTCOME_REJECTED},
    {"a stored answer",
     {{'E', {STORED("rejected")}, 0}},
     "BLEC",
     "{\"stored\": 1}",
     .outcome = OUTCOME_REJECTED},
    {"a lookup needs no function",
     {{'E', {STORED("absent")}, 0}},
     "BLEC",
     .outcome = OUTCOME_ABSENT,
     .lookup = true,
     .no_function = true},
    {"an execution does", {{0}}, "BLER", .outcome = OUTCOME_ERROR, .no_function = true},
    {"a result that names a refusal",
     {{'F', {RETURNED("{\"Outcome\": \"rejected\"}")}, 0}},
     "BLESFR",
     .outcome = OUTCOME_ERROR},
    {"or no success", {{'F', {RETURNED("{\"success\": false}")}, 0}}, "BLESFR", .outcome = OUTCOME_ERROR},
    {"or is false", {{'F', {RETURNED("false")}, 0}}, "BLESFR", .outcome = OUTCOME_ERROR},
    {"or an unknown outcome",
     {{'F', {RETURNED("{\"outcome\": \"declined\"}")}, 0}},
     "BLESFR",
     .outcome = OUTCOME_ERROR},
    {"or one in capitals",
     {{'F', {RETURNED("{\"outcome\": \"REJECTED\"}")}, 0}},
     "BLESFR",
     .outcome = OUTCOME_ERROR},
    {"or false as text",
     {{'F', {RETURNED("{\"success\": \"false\"}")}, 0}},
     "BLESFR",
     .outcome = OUTCOME_ERROR},
    {"or not ok", {{'F', {RETURNED("{\"ok\": false}")}, 0}}, "BLESFR", .outcome = OUTCOME_ERROR},
    {"or a bare outcome", {{'F', {RETURNED("\"rejected\"")}, 0}}, "BLESFR", .outcome = OUTCOME_ERROR},
    {"or a refusal encoded twice",
     {{'F', {RETURNED("\"{\\\"outcome\\\": \\\"rejected\\\"}\"")}, 0}},
     "BLESFR",
     .outcome = OUTCOME_ERROR},
    {"a result that names its success",
     {{'F', {RETURNED("{\"outcome\": \"succeeded\", \"success\": true, \"ok\": \"TRUE\"}")}, 0}},
     "BLESFC",
     .outcome = OUTCOME_SUCCEEDED},
    {"or is an id", {{'F', {RETURNED("\"booking-17\"")}, 0}}, "BLESFC", .outcome = OUTCOME_SUCCEEDED},
    {"an abandoned transaction still runs",
     {{'L', {RETURNED(NULL)}, 0}},
     "BLR",
     .outcome = OUTCOME_RETRY,
     .server_down = true},
    {"an answer that is no outcome", {{'E', {STORED(NULL)}, 0}}, "BLER", .outcome = OUTCOME_RETRY},
    {"no connection", {{'B', {UNSENT}, 0}}, "B", .outcome = OUTCOME_RETRY, .server_down = true},
    {"a standby", {{'E', {REFUSED("25006")}, 0}}, "BLER", .outcome = OUTCOME_RETRY, .server_down = true},
    {"the function fails",
     {{'F', {REFUSED("22012")}, 0}},
     "BLESFR",
     "{\"error\": \"refused\", \"sqlstate\": \"22012\"}",
     .outcome = OUTCOME_RETRY},
    {"lost before the commit", {{'F', {LOST}, 0}}, "BLESF", .outcome = OUTCOME_RETRY},
    {"lost in the rollback",
     {{'F', {REFUSED("22012")}, 0}, {'R', {LOST}, 0}},
     "BLESFR",
     .outcome = OUTCOME_RETRY},
    {"the commit never left", {{'C', {UNSENT}, 0}}, "BLESFC", .outcome = OUTCOME_RETRY},
    {"the commit is refused", {{'C', {REFUSED("23503")}, 0}}, "BLESFCR", .outcome = OUTCOME_RETRY},
    {"saga_reject in a deferred trigger stores nothing",
     {{'C', {REFUSED("SG011")}, 0}},
     "BLESFCR",
     .outcome = OUTCOME_RETRY},
    {"the commit's answer is lost",
     {{'C', {LOST}, 0}},
     "BLESFC",
     "{\"error\": \"lost\"}",
     .outcome = OUTCOME_UNKNOWN},
    {"a proxy loses the commit", {{'C', {REFUSED("08P01")}, 0}}, "BLESFCR", .outcome = OUTCOME_UNKNOWN},
    {"completion unknown", {{'C', {REFUSED("40003")}, 0}}, "BLESFCR", .outcome = OUTCOME_UNKNOWN},
    {"a rejection is final only once it is stored",
     {{'F', {REFUSED("SG011")}, 0}, {'C', {LOST}, 0}},
     "BLESFWJC",
     .outcome = OUTCOME_UNKNOWN},
    {"so is a tombstone",
     {{'E', {STORED("absent")}, 0}, {'C', {LOST}, 0}},
     "BLEC",
     .outcome = OUTCOME_UNKNOWN},
    {"a lookup that is lost has failed",
     {{'E', {STORED("absent")}, 0}, {'C', {LOST}, 0}},
     "BLEC",
     .outcome = OUTCOME_RETRY,
     .lookup = true},
    {"a deadlock is run again",
     {{'F', {REFUSED("40P01")}, 1}},
     "BLESFRBLESFC",
     "{\"room\": 12}",
     .outcome = OUTCOME_SUCCEEDED},
    {"so is a commit that cannot be serialized",
     {{'C', {REFUSED("40001")}, 1}},
     "BLESFCRBLESFC",
     .outcome = OUTCOME_SUCCEEDED},
    {"but not for ever", {{'E', {REFUSED("40001")}, 0}}, "BLERBLERBLERBLER", .outcome = OUTCOME_RETRY},
};

static void run(const struct test *test)
{
    const struct statement_answer fine = {
        .sqlstate = "", .sent = true, .run = true, .result = "{\"room\": 12}"};
    struct transaction transaction = {.lookup = test->lookup, .has_function = !test->no_function};
    char statements[64] = "";
    int hits[G_N_ELEMENTS(test->faults)] = {0};

    for (size_t count = 0; transaction.stage != STAGE_DONE && count < sizeof(statements) - 1; count++) {
        const struct statement_answer *answer = &fine;

        statements[count] = letters[transaction.stage];
        for (size_t i = 0; i < G_N_ELEMENTS(test->faults); i++)
            if (test->faults[i].at == statements[count] &&
                (!test->faults[i].times || hits[i]++ < test->faults[i].times))
                answer = &test->faults[i].answer;
        transaction_advance(&transaction, answer);
    }

    char *got = g_strdup_printf("%s %s down=%d free=%d", statements, outcome_name(transaction.outcome),
                                transaction.server_down, transaction.retry_after_ms > 0);
    char *expected = g_strdup_printf("%s %s down=%d free=%d", test->statements, outcome_name(test->outcome),
                                     test->server_down, test->server_down);

    tap_text(got, expected, test->name);
    if (test->result)
        tap_json(transaction.result, test->result, "and its result");
    json_decref(transaction.result);
    free(expected);
    free(got);
}

static const struct {
    const char *name;
    bool valid;
} names[] = {
    {"reserve", true}, {"hotel.reserve_2", true}, {"호텔.예약", true},  {"\"My \"\"App\"\"\".\"a.b\"", true},
    {"", false},       {"a.b.c", false},          {"reserve()", false}, {"a; DROP TABLE b", false},
    {"\"open", false}, {"\"a\"b\"", false},       {"2fast", false},
};

int main(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(tests); i++)
        run(&tests[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        tap_ok(function_name_valid(names[i].name) == names[i].valid, names[i].name);
    return tap_done();
}
