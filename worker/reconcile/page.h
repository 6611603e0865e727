/* Gives a page of examined payments to saga_reconcile() in every database. */
#pragma once

#include "db/database.h"

struct page {
    const char *queue;
    void (*done)(void *arg, const char *error); /* of each function below; `error` is NULL if it worked */
    void *arg;

    /* As connectors/listing.h has them. page_compare() adds "finding" and "saga_id" to those with an
     * "effect". */
    json_t *payments;
    int lag_seconds; /* by which the provider's answer may have been out of date */

    json_t *databases; /* each one's "clock", "installation" and "lost_times" */
    size_t at;         /* the database that is being asked */
    bool is_second_look;
    json_t *sent; /* the payment of each row that is awaited */
    char *lock_key;
};

/* The first database by name. It has the orphans and the runs. */
struct pg *page_home(void);
const struct database *page_home_database(void);

/* Reads the databases' clocks. Call it before the provider is read: only what came earlier can be judged. */
void page_begin(struct page *page);

void page_compare(struct page *page);
