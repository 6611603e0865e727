/* Sends signed webhooks to a subscriber on loopback, again and again until it answers 2xx. */
#include "sandbox.h"

#include <fnmatch.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <time.h>

#define MAX_TRIES 12
#define FIRST_RETRY_MS INT64_C(100)
#define MAX_SECRET_BYTES 128

struct delivery {
    const json_t *subscription;
    json_t *id;
    char *body;
    struct curl_slist *headers;
    int tries;
};

static CURLM *transfers;
static json_t *subscriptions;
static int delivered;
static int refused;
static int lost;
static int open_count;

CURLM *webhooks_start(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    transfers = must(curl_multi_init());
    curl_multi_setopt(transfers, CURLMOPT_MAX_TOTAL_CONNECTIONS, 16L);
    return transfers;
}

static bool is_loopback(const char *text)
{
    CURLU *url = must(curl_url());
    char *host = NULL;
    bool loopback = fnmatch("http://*", text, 0) == 0 &&
                    curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK &&
                    curl_url_get(url, CURLUPART_HOST, &host, 0) == CURLUE_OK && same(host, "127.0.0.1");

    curl_free(host);
    curl_url_cleanup(url);
    return loopback;
}

const char *webhooks_subscribe(json_t *subscription)
{
    const char *provider = text_of(subscription, "provider");
    const char *secret = text_of(subscription, "secret");

    if (!among(provider, "http|stripe|toss"))
        return "\"provider\" must be http, stripe or toss";
    if (json_is_boolean(json_object_get(subscription, "lose")) && !json_object_get(subscription, "url")) {
        json_object_set(member(&subscriptions, provider, json_object), "lose",
                        json_object_get(subscription, "lose"));
        return NULL;
    }
    if (!is_loopback(text_of(subscription, "url")))
        return "\"url\" must be http on 127.0.0.1";
    if (!same(provider, "toss") && (fnmatch("whsec_?*", secret, 0) != 0 || strlen(secret) > MAX_SECRET_BYTES))
        return "\"secret\" must begin with whsec_ and have at most 128 bytes";
    json_object_update(member(&subscriptions, provider, json_object), subscription);
    return NULL;
}

const json_t *webhooks_subscription(const char *provider)
{
    return json_object_get(subscriptions, provider);
}

/* Takes over `line`. */
static void add_header(struct delivery *delivery, char *line)
{
    delivery->headers = must(curl_slist_append(delivery->headers, line));
    free(line);
}

/* Takes over `message`. */
static void sign(const void *key, size_t key_size, char *message, unsigned char digest[SHA256_DIGEST_LENGTH])
{
    must(HMAC(EVP_sha256(), key, (int)key_size, (unsigned char *)message, strlen(message), digest, NULL));
    free(message);
}

static void sign_as_stripe(struct delivery *delivery, const char *secret, long now)
{
    static const char digits[] = "0123456789abcdef";
    unsigned char digest[SHA256_DIGEST_LENGTH];
    char hex[2 * SHA256_DIGEST_LENGTH + 1] = "";

    sign(secret, strlen(secret), format("%ld.%s", now, delivery->body), digest);
    for (size_t i = 0; i < sizeof digest; i++) {
        hex[2 * i] = digits[digest[i] / 16];
        hex[2 * i + 1] = digits[digest[i] % 16];
    }
    add_header(delivery, format("Stripe-Signature: t=%ld,v1=%s", now, hex));
}

static void sign_as_standard(struct delivery *delivery, const char *secret, long now)
{
    const char *id = json_string_value(delivery->id);
    const char *encoded = secret + strlen("whsec_");
    unsigned char key[MAX_SECRET_BYTES] = {0};
    unsigned char digest[SHA256_DIGEST_LENGTH];
    unsigned char signature[2 * SHA256_DIGEST_LENGTH];

    EVP_DecodeBlock(key, (const unsigned char *)encoded, (int)strlen(encoded));
    sign(key, strcspn(encoded, "=") * 3 / 4, format("%s.%ld.%s", id, now, delivery->body), digest);
    EVP_EncodeBlock(signature, digest, sizeof digest);
    add_header(delivery, format("webhook-id: %s", id));
    add_header(delivery, format("webhook-timestamp: %ld", now));
    add_header(delivery, format("webhook-signature: v1,%s", signature));
}

static size_t discard(const char *data, size_t size, size_t count, void *unused)
{
    (void)data;
    (void)unused;
    return size * count;
}

/* Signatures carry the real time, since the receiver's clock has not moved. */
static void try_delivery(void *argument)
{
    struct delivery *delivery = argument;
    const char *provider = text_of(delivery->subscription, "provider");
    const char *secret = text_of(delivery->subscription, "secret");
    CURL *transfer = must(curl_easy_init());

    add_header(delivery, format("Content-Type: application/json"));
    if (same(provider, "stripe"))
        sign_as_stripe(delivery, secret, time(NULL));
    else if (same(provider, "http"))
        sign_as_standard(delivery, secret, time(NULL));
    curl_easy_setopt(transfer, CURLOPT_URL, text_of(delivery->subscription, "url"));
    curl_easy_setopt(transfer, CURLOPT_PROXY, "");
    curl_easy_setopt(transfer, CURLOPT_POSTFIELDS, delivery->body);
    curl_easy_setopt(transfer, CURLOPT_HTTPHEADER, delivery->headers);
    curl_easy_setopt(transfer, CURLOPT_WRITEFUNCTION, discard);
    curl_easy_setopt(transfer, CURLOPT_TIMEOUT, 30L);
    curl_easy_setopt(transfer, CURLOPT_PRIVATE, delivery);
    curl_multi_add_handle(transfers, transfer);
}

void webhook_send(const char *provider, json_t *event)
{
    const json_t *subscription = webhooks_subscription(provider);
    bool is_lost = json_is_true(json_object_get(subscription, "lose"));
    bool is_sent = !is_lost && json_object_get(subscription, "url");
    json_t *id = new_id("msg");

    lost += is_lost;
    for (json_int_t copy = 0; is_sent && (copy == 0 || copy < number_of(subscription, "copies")); copy++) {
        struct delivery *delivery = must(malloc(sizeof *delivery));

        *delivery = (struct delivery){.subscription = subscription,
                                      .id = json_incref(id),
                                      .body = must(json_dumps(event, JSON_COMPACT))};
        open_count++;
        timer_add(number_of(subscription, "delay_ms"), try_delivery, delivery);
    }
    json_decref(id);
    json_decref(event);
}

static void conclude(struct delivery *delivery, long status)
{
    bool accepted = status / 100 == 2;

    curl_slist_free_all(delivery->headers);
    delivery->headers = NULL;
    delivered += accepted;
    refused += !accepted;
    if (!accepted && ++delivery->tries < MAX_TRIES) {
        timer_add(FIRST_RETRY_MS << delivery->tries, try_delivery, delivery);
        return;
    }
    open_count--;
    json_decref(delivery->id);
    free(delivery->body);
    free(delivery);
}

void webhooks_run(void)
{
    int count;
    CURLMsg *message;

    curl_multi_perform(transfers, &count);
    while ((message = curl_multi_info_read(transfers, &count))) {
        CURL *transfer = message->easy_handle;
        char *delivery;
        long status = 0;

        curl_easy_getinfo(transfer, CURLINFO_PRIVATE, &delivery);
        curl_easy_getinfo(transfer, CURLINFO_RESPONSE_CODE, &status);
        curl_multi_remove_handle(transfers, transfer);
        curl_easy_cleanup(transfer);
        conclude((struct delivery *)delivery, status);
    }
}

json_t *webhooks_counts(void)
{
    return json_pack("{si si si si}", "delivered", delivered, "lost", lost, "refused", refused, "open",
                     open_count);
}
