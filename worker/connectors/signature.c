#include "signature.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>

#define TOLERANCE_SECONDS 300
#define STANDARD_PREFIX "whsec_"

/* Both schemes are an HMAC of a prefix and the body. They differ in how key and digest are written. */
typedef char *signer(const char *secret, const char *prefix, const char *body, size_t size);

static GHmac *hmac_sha256(const void *key, size_t key_size, const char *prefix, const char *body, size_t size)
{
    GHmac *hmac = g_hmac_new(G_CHECKSUM_SHA256, key, key_size);

    g_hmac_update(hmac, (const guchar *)prefix, -1);
    g_hmac_update(hmac, (const guchar *)body, size);
    return hmac;
}

static char *sign_stripe(const char *secret, const char *prefix, const char *body, size_t size)
{
    g_autoptr(GHmac) hmac = hmac_sha256(secret, strlen(secret), prefix, body, size);

    return g_strconcat("v1=", g_hmac_get_string(hmac), NULL);
}

static char *sign_standard(const char *secret, const char *prefix, const char *body, size_t size)
{
    const char *encoded = after_prefix(secret, STANDARD_PREFIX) ?: "";
    g_autofree unsigned char *key = (unsigned char *)g_strdup(encoded);
    int key_size = EVP_DecodeBlock(key, (const unsigned char *)encoded, (int)strlen(encoded)) -
                   (int)strlen(strchrnul(encoded, '='));

    if (key_size <= 0)
        return NULL;

    g_autoptr(GHmac) hmac = hmac_sha256(key, key_size, prefix, body, size);
    unsigned char digest[32];

    g_hmac_get_digest(hmac, digest, &(gsize){sizeof(digest)});

    g_autofree char *signature = g_base64_encode(digest, sizeof(digest));

    return g_strconcat("v1,", signature, NULL);
}

/* `offered` are the items of the signature header. */
static const char *check(signer *sign, const struct exchange *webhook, const char *secrets, char **offered,
                         long long sent_at, const char *prefix)
{
    g_auto(GStrv) list = text_split(secrets, WHITE_SPACE);
    bool genuine = false;

    for (char **secret = list; *secret; secret++) {
        g_autofree char *signature = sign(*secret, prefix, webhook->body, webhook->size);

        for (char **item = offered; signature && *item; item++)
            genuine |=
                strlen(*item) == strlen(signature) && CRYPTO_memcmp(*item, signature, strlen(signature)) == 0;
    }
    if (!secrets)
        return "the queue has no webhook_secret";
    if (!genuine)
        return "the signature does not match";
    if (sent_at < webhook->now - TOLERANCE_SECONDS || sent_at > webhook->now + TOLERANCE_SECONDS)
        return "the timestamp is more than five minutes off";
    return NULL;
}

const char *signature_check_stripe(const struct exchange *webhook, const char *secrets)
{
    g_auto(GStrv) items = text_split(json_text_at(webhook->headers, "stripe-signature"), ", ");
    const char *stamp = NULL;

    for (char **item = items; *item && !stamp; item++)
        stamp = after_prefix(*item, "t=");
    if (!stamp)
        return "no Stripe-Signature header with a timestamp";

    long long sent_at = strtoll(stamp, NULL, 10);
    g_autofree char *prefix = g_strdup_printf("%lld.", sent_at);

    return check(sign_stripe, webhook, secrets, items, sent_at, prefix);
}

const char *signature_check_standard(const struct exchange *webhook, const char *secrets)
{
    const char *id = json_text_at(webhook->headers, "webhook-id");
    const char *stamp = json_text_at(webhook->headers, "webhook-timestamp");
    const char *header = json_text_at(webhook->headers, "webhook-signature");

    if (!id || !*id || !stamp || !header)
        return "webhook-id, webhook-timestamp or webhook-signature is missing";

    long long sent_at = strtoll(stamp, NULL, 10);
    g_autofree char *prefix = g_strdup_printf("%s.%lld.", id, sent_at);
    g_auto(GStrv) items = text_split(header, " ");

    return check(sign_standard, webhook, secrets, items, sent_at, prefix);
}

char *signature_sign_standard(const char *secrets, const char *id, time_t now, const char *body, size_t size)
{
    g_autofree char *prefix = g_strdup_printf("%s.%lld.", id, (long long)now);
    g_auto(GStrv) list = text_split(secrets, WHITE_SPACE);
    g_autoptr(GString) header = g_string_new(NULL);

    for (char **secret = list; *secret; secret++) {
        g_autofree char *signature = sign_standard(*secret, prefix, body, size);

        if (!signature)
            return NULL;
        g_string_append_printf(header, "%s%s", header->len ? " " : "", signature);
    }
    return header->len ? g_strdup(header->str) : NULL;
}
