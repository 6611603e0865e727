#include "connectors/signature.h"
#include "tap.h"

/* Of the body {} at time 1, with the id m for Standard Webhooks. */
#define STRIPE "7500d5d4be4b3ef07af1fe56f7d522d135cdaa7530de557e67cc1049c52de094"
#define STANDARD "fOIygVYWSZ8lZ8aoJ0+f6bYtWSB9xDE6OOiEtMk0w+Q="

#define MISMATCH "the signature does not match"
#define AGE "the timestamp is more than five minutes off"

struct example {
    const char *name;
    const char *header;
    const char *secrets;
    const char *body;
    time_t now;
    const char *refusal;
};

static const struct example stripe_examples[] = {
    {"stripe: the known vector", "t=1,v1=" STRIPE, "whsec_test", "{}", 1, NULL},
    {"stripe: among others, in any order", "v0=ab,v1=00, v1=" STRIPE ",t=1", "whsec_test", "{}", 1, NULL},
    {"stripe: the second of two secrets", "t=1,v1=" STRIPE, "whsec_new\nwhsec_test", "{}", 1, NULL},
    {"stripe: five minutes old", "t=1,v1=" STRIPE, "whsec_test", "{}", 301, NULL},
    {"stripe: a second older", "t=1,v1=" STRIPE, "whsec_test", "{}", 302, AGE},
    {"stripe: from the future", "t=1,v1=" STRIPE, "whsec_test", "{}", -300, AGE},
    {"stripe: another body", "t=1,v1=" STRIPE, "whsec_test", "{ }", 1, MISMATCH},
    {"stripe: another timestamp", "t=2,v1=" STRIPE, "whsec_test", "{}", 1, MISMATCH},
    {"stripe: another secret", "t=1,v1=" STRIPE, "whsec_other", "{}", 1, MISMATCH},
    {"stripe: another scheme", "t=1,v0=" STRIPE, "whsec_test", "{}", 1, MISMATCH},
    {"stripe: only the beginning", "t=1,v1=7500", "whsec_test", "{}", 1, MISMATCH},
    {"stripe: an empty signature", "t=1,v1=", "whsec_test", "{}", 1, MISMATCH},
    {"stripe: no timestamp", "v1=" STRIPE, "whsec_test", "{}", 1,
     "no Stripe-Signature header with a timestamp"},
    {"stripe: no secret", "t=1,v1=" STRIPE, NULL, "{}", 1, "the queue has no webhook_secret"},
};

static const struct example standard_examples[] = {
    {"standard: the known vector", "v1," STANDARD, "whsec_dGVzdA==", "{}", 1, NULL},
    {"standard: among others", "v1a,AAAA v1,AAAA v1," STANDARD, "whsec_dGVzdA==", "{}", 1, NULL},
    {"standard: too old", "v1," STANDARD, "whsec_dGVzdA==", "{}", 302, AGE},
    {"standard: another body", "v1," STANDARD, "whsec_dGVzdA==", "[]", 1, MISMATCH},
    {"standard: an empty key signs nothing", "v1," STANDARD, "whsec_", "{}", 1, MISMATCH},
    {"standard: no header", NULL, "whsec_dGVzdA==", "{}", 1,
     "webhook-id, webhook-timestamp or webhook-signature is missing"},
};

static void expect(const struct example *example, const char *(*check)(const struct exchange *, const char *))
{
    json_t *headers =
        json_pack("{s:s*, s:s*, s:s, s:s}", "stripe-signature", example->header, "webhook-signature",
                  example->header, "webhook-id", "m", "webhook-timestamp", "1");
    struct exchange webhook = {
        .headers = headers, .body = example->body, .size = strlen(example->body), .now = example->now};

    tap_text(check(&webhook, example->secrets), example->refusal, example->name);
    json_decref(headers);
}

static void expect_signed(const char *secrets, const char *expected, const char *name)
{
    char *header = signature_sign_standard(secrets, "m", 1, "{}", 2);

    tap_text(header, expected, name);
    free(header);
}

int main(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(stripe_examples); i++)
        expect(&stripe_examples[i], signature_check_stripe);
    for (size_t i = 0; i < G_N_ELEMENTS(standard_examples); i++)
        expect(&standard_examples[i], signature_check_standard);
    expect_signed("whsec_dGVzdA==", "v1," STANDARD, "signing gives the known vector");
    expect_signed("whsec_dGVzdA== whsec_dGVzdA==", "v1," STANDARD " v1," STANDARD,
                  "one signature for each secret");
    expect_signed("whsec_dGVzdA== plain", NULL, "a secret without its prefix is refused");
    expect_signed("whsec_!!!!", NULL, "so is one that is not base64");
    return tap_done();
}
