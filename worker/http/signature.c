#include "signature.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TOLERANCE_SECONDS 300
#define STANDARD_PREFIX "whsec_"

/* Both schemes are an HMAC of a prefix and the body. They differ in how key and digest are written. */
struct scheme {
    char *(*sign)(const char *secret, const char *prefix, const char *body, size_t size);
    const char *separators; /* between the items of the header */
    const char *label;      /* in front of each signature */
};

static void hmac_sha256(const void *key, size_t key_size, const char *prefix, const char *body, size_t size,
                        unsigned char *digest)
{
    size_t total = strlen(prefix) + size;
    char *message = allocate(total + 1);

    mempcpy(stpcpy(message, prefix), body, size);
    must(HMAC(EVP_sha256(), key, (int)key_size, (const unsigned char *)message, total, digest, NULL));
    free(message);
}

static char *sign_stripe(const char *secret, const char *prefix, const char *body, size_t size)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    char *hex = allocate(2 * sizeof(digest) + 1);

    hmac_sha256(secret, strlen(secret), prefix, body, size, digest);
    for (size_t i = 0; i < sizeof(digest); i++)
        (void)snprintf(hex + 2 * i, 3, "%02x", digest[i]);
    return hex;
}

static char *sign_standard(const char *secret, const char *prefix, const char *body, size_t size)
{
    if (strncmp(secret, STANDARD_PREFIX, strlen(STANDARD_PREFIX)) != 0)
        return NULL;

    const char *encoded = secret + strlen(STANDARD_PREFIX);
    unsigned char *key = allocate(strlen(encoded) + 1);
    unsigned char digest[SHA256_DIGEST_LENGTH];
    int key_size = EVP_DecodeBlock(key, (const unsigned char *)encoded, (int)strlen(encoded));
    char *signature = NULL;

    key_size -= (int)strlen(strchrnul(encoded, '='));
    if (key_size > 0) {
        hmac_sha256(key, (size_t)key_size, prefix, body, size, digest);
        signature = text_base64(digest, sizeof(digest));
    }
    free(key);
    return signature;
}

static bool header_lists(const struct scheme *scheme, const char *header, const char *signature)
{
    size_t label_length = strlen(scheme->label);
    bool found = false;

    for (const char *item = header; *item; item += strspn(item, scheme->separators)) {
        size_t length = strcspn(item, scheme->separators);

        if (length == label_length + strlen(signature) && strncmp(item, scheme->label, label_length) == 0)
            found |= CRYPTO_memcmp(item + label_length, signature, strlen(signature)) == 0;
        item += length;
    }
    return found;
}

/* Takes over `prefix`. */
static const char *check(const struct scheme *scheme, const struct webhook *webhook, const char *secrets,
                         const char *header, long long sent_at, char *prefix)
{
    char *list = must(strdup(secrets ? secrets : ""));
    char *rest = NULL;
    bool genuine = false;

    for (char *secret = strtok_r(list, WHITE_SPACE, &rest); secret;
         secret = strtok_r(NULL, WHITE_SPACE, &rest)) {
        char *signature = scheme->sign(secret, prefix, webhook->body, webhook->size);

        genuine |= signature && header_lists(scheme, header, signature);
        free(signature);
    }
    free(list);
    free(prefix);

    if (!secrets)
        return "the queue has no webhook_secret";
    if (!genuine)
        return "the signature does not match";
    if (sent_at < webhook->now - TOLERANCE_SECONDS || sent_at > webhook->now + TOLERANCE_SECONDS)
        return "the timestamp is more than five minutes off";
    return NULL;
}

const char *signature_check_stripe(const struct webhook *webhook, const char *secrets)
{
    static const struct scheme scheme = {sign_stripe, ", ", "v1="};
    const char *header = json_text_at(webhook->headers, "stripe-signature");
    const char *stamp = header;

    while (stamp && *stamp && strncmp(stamp, "t=", 2) != 0) {
        stamp += strcspn(stamp, scheme.separators);
        stamp += strspn(stamp, scheme.separators);
    }
    if (!stamp || !*stamp)
        return "no Stripe-Signature header with a timestamp";

    long long sent_at = strtoll(stamp + 2, NULL, 10);

    return check(&scheme, webhook, secrets, header, sent_at, text_format("%lld.", sent_at));
}

const char *signature_check_standard(const struct webhook *webhook, const char *secrets)
{
    static const struct scheme scheme = {sign_standard, " ", "v1,"};
    const char *id = json_text_at(webhook->headers, "webhook-id");
    const char *stamp = json_text_at(webhook->headers, "webhook-timestamp");
    const char *header = json_text_at(webhook->headers, "webhook-signature");

    if (!id || !*id || !stamp || !header)
        return "webhook-id, webhook-timestamp or webhook-signature is missing";

    long long sent_at = strtoll(stamp, NULL, 10);

    return check(&scheme, webhook, secrets, header, sent_at, text_format("%s.%lld.", id, sent_at));
}

char *signature_sign_standard(const char *secrets, const char *id, time_t now, const char *body, size_t size)
{
    char *prefix = text_format("%s.%lld.", id, (long long)now);
    char *list = must(strdup(secrets));
    char *rest = NULL;
    char *header = NULL;

    for (char *secret = strtok_r(list, WHITE_SPACE, &rest); secret;
         secret = strtok_r(NULL, WHITE_SPACE, &rest)) {
        char *signature = sign_standard(secret, prefix, body, size);
        char *longer =
            signature ? text_format("%s%sv1,%s", header ? header : "", header ? " " : "", signature) : NULL;

        free(signature);
        free(header);
        header = longer;
        if (!header)
            break;
    }
    free(list);
    free(prefix);
    return header;
}
