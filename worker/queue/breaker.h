/*
 * What a queue's failures mean. If the provider is down, nothing is claimed until it is back. If it is up
 * and one action fails, as refunds may, that action's commands stand aside and the others go on.
 */
#pragma once

#include "transport.h"
#include "core/loop.h"

enum provider_state {
    PROVIDER_UP,
    PROVIDER_DOWN,     /* nothing is claimed until a probe gets through */
    PROVIDER_ON_TRIAL, /* one command is let through, and decides */
};

/* Failures in a row. */
struct streak {
    int64_t length;
    int64_t since_ms;
    char *first_saga;
    bool is_general; /* they have met more than one saga */
};

struct breaker {
    struct queue *queue;
    enum provider_state provider;
    struct streak streak;
    GSList *actions;
    int64_t probe_delay_ms;
    bool probing;
    const struct call *trial;
    struct timer probe_timer;
};

void breaker_open(struct queue *queue);

/* Around each call. */
void breaker_start(struct breaker *breaker, struct call *call);
void breaker_end(struct breaker *breaker, struct call *call);

/* Whether the failing actions have all the calls that they may, and this would be another. */
bool breaker_refuses(struct breaker *breaker, const struct call *call);

/* Whether calls like this one have failed for several sagas in a row, so that it is not to blame. */
bool breaker_spares_attempt(struct breaker *breaker, const struct call *call);

/* The delay that spares such a call its attempt. */
int64_t breaker_delay_ms(struct breaker *breaker, const struct call *call);

bool breaker_has_failing_action(const struct breaker *breaker);
