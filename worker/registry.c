#include "registry.h"

#include "connectors/connector.h"
#include "db/database.h"
#include "transports/http.h"
#include "listener.h"
#include "db/owner.h"
#include "queue/queue.h"

#include <stdio.h>
#include <stdlib.h>

#define MAX_REGISTERED 32

static const struct connector *connectors[MAX_REGISTERED + 1];
static const struct transport *transports[MAX_REGISTERED + 1];
static const struct service *all_services[MAX_REGISTERED + 1] = {&database_service, &owner_service,
                                                                 &listener_service};

#define APPEND(list, item)                                                                                   \
    do {                                                                                                     \
        size_t end = 0;                                                                                      \
        while ((list)[end])                                                                                  \
            end++;                                                                                           \
        if (end == MAX_REGISTERED)                                                                           \
            abort();                                                                                         \
        (list)[end] = (item);                                                                                \
    } while (0)

void connector_register(const struct connector *connector)
{
    APPEND(connectors, connector);
}

void transport_register(const struct transport *transport)
{
    APPEND(transports, transport);
}

void service_register(const struct service *service)
{
    APPEND(all_services, service);
}

const struct service *const *services(void)
{
    return all_services;
}

const struct connector *connector_find(const char *name)
{
    for (const struct connector **each = connectors; *each; each++)
        if (text_equal((*each)->name, name))
            return *each;
    return NULL;
}

/* As written, since it decides which keys the section has. */
static const char *connector_name(const struct section *queue)
{
    const char *name = json_text_at(queue->written, "connector.value");

    return name ? name : "http";
}

const struct transport *transport_of(const struct section *queue)
{
    for (const struct transport **each = transports; *each; each++)
        if (text_equal((*each)->name, connector_name(queue)))
            return *each;
    return connector_find(connector_name(queue)) ? &http_transport : NULL;
}

static const struct service *service_of(const struct section *section)
{
    for (const struct service **each = all_services; *each; each++)
        if (text_equal((*each)->section, section->kind))
            return *each;
    return NULL;
}

static void refuse_section(const struct section *section, bool is_queue)
{
    char *known = NULL;
    size_t size;
    FILE *list = must(open_memstream(&known, &size));

    for (const struct connector **each = connectors; is_queue && *each; each++)
        (void)fprintf(list, ", %s", (*each)->name);
    for (const struct transport **each = transports; is_queue && *each; each++)
        (void)fprintf(list, ", %s", (*each)->name);
    for (const struct service **each = all_services; !is_queue && *each; each++)
        if ((*each)->section)
            (void)fprintf(list, ", [%s]", (*each)->section);
    (void)fclose(list);

    if (is_queue)
        config_error(section, "connector", "unknown connector \"%s\"; there are%s", connector_name(section),
                     known + 1);
    else
        config_error(section, NULL, "unknown section [%s]; there are [queue NAME]%s", section->kind, known);
    free(known);
}

static void apply_section(struct section *section)
{
    static const struct config_key no_keys[] = {{0}};
    bool is_queue = text_equal(section->kind, "queue");
    const struct transport *transport = is_queue ? transport_of(section) : NULL;
    const struct service *service = service_of(section);

    if (is_queue && !*section->name)
        config_error(section, NULL, "name the queue: [queue NAME]");
    if (transport) {
        const struct connector *connector = connector_find(connector_name(section));

        config_apply(section,
                     (const struct config_key *[]){queue_keys, transport->keys ? transport->keys : no_keys,
                                                   connector ? connector->keys : NULL, NULL});
    } else if (service) {
        config_apply(section, (const struct config_key *[]){service->keys, NULL});
    } else {
        refuse_section(section, is_queue);
    }
}

bool configure(const char *path)
{
    bool has_work = false;

    config_read(path);
    config_require(listener_service.section);
    config_require(database_service.section);
    for (struct section *section = config_sections(); section; section = section->next)
        apply_section(section);
    if (config_error_count())
        return false;

    /* Only now, so that a check may rely on every required setting. */
    for (const struct section *section = config_sections(); section; section = section->next) {
        const struct service *service = service_of(section);
        void (*check)(const struct section *) = service ? service->check : transport_of(section)->check;

        has_work |= !service || service->works_alone;
        if (check)
            check(section);
    }
    if (!has_work)
        config_error(NULL, NULL, "there is nothing to do: add a [queue NAME] section");
    return !config_error_count();
}
