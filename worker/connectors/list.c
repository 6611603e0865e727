#include "connector.h"

const struct connector *const connectors[] = {&easypost_connector, &http_connector, &stripe_connector,
                                              &toss_connector, NULL};

const struct connector *connector_find(const char *name)
{
    for (const struct connector *const *each = connectors; *each; each++)
        if (text_equal((*each)->name, name))
            return *each;
    return NULL;
}
