/* Webhook signatures. Comparisons take constant time, and a signature is good for five minutes either way. */
#pragma once

#include "connector.h"

/*
 * Each returns NULL if the webhook is genuine, else why not. `secrets` may hold several, separated by
 * white space, while one replaces another. With NULL, nothing is genuine.
 */
const char *signature_check_stripe(const struct exchange *webhook, const char *secrets);
const char *signature_check_standard(const struct exchange *webhook, const char *secrets);

/* The webhook-signature header of Standard Webhooks, or NULL if a secret is not whsec_BASE64. */
char *signature_sign_standard(const char *secrets, const char *id, time_t now, const char *body, size_t size);
