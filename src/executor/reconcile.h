/* Compares a page of a provider's listing with the sagas, and reports the differences to them. */
#pragma once

#include "executor/requests.h"
#include "machine/reconcile.h"

typedef struct PageElement {
    const char *effectId;
    bool stands;
    bool isElsewhere;       /* another database has it, or decides whether it is an orphan */
    bool isOrphanElsewhere; /* another database has listed it */
    const char *madeBy;     /* the id of its saga, as the provider has it */
    const char *reference;
    const char *idempotencyKey;
    const char *eventId; /* under which a webhook would report that it was taken back */
    Jsonb *result;

    /* The answer, which is the same for all elements of one effect. */
    const char *sagaId;
    Finding finding;
} PageElement;

typedef struct ListingPage {
    const char *queue;
    TimestampTz asOf;
    PageElement *elements;
    int count;
} ListingPage;

/* Runs inside the engine. */
extern void Reconcile(const ListingPage *page, CallOptions options);
