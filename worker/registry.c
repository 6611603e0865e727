#include "registry.h"

#include "connectors/connector.h"
#include "db/database.h"
#include "db/owner.h"
#include "db/reports.h"
#include "monitor.h"
#include "reconcile/reconcile.h"
#include "reconcile/run.h"
#include "transports/transports.h"

static const struct transport *const transports[] = {&kafka_transport, &postgres_transport, NULL};

const struct service *const services[] = {
    &database_service, &round_trip_service, &owner_service,   &listener_service,
    &kafka_service,    &reconcile_service,  &monitor_service, NULL};

/* As written, since it decides which keys the section has. */
static const char *connector_name(const struct section *queue)
{
    return json_text_at(queue->written, "connector.value") ?: "http";
}

const struct transport *transport_of(const struct section *queue)
{
    for (const struct transport *const *each = transports; *each; each++)
        if (text_equal((*each)->name, connector_name(queue)))
            return *each;
    return connector_find(connector_name(queue)) ? &http_transport : NULL;
}

static const struct service *service_of(const struct section *section)
{
    for (const struct service *const *each = services; *each; each++)
        if (text_equal((*each)->section, section->kind))
            return *each;
    return NULL;
}

static void refuse_section(const struct section *section, bool is_queue)
{
    g_autoptr(GString) known = g_string_new(NULL);

    for (const struct connector *const *each = connectors; is_queue && *each; each++)
        g_string_append_printf(known, ", %s", (*each)->name);
    for (const struct transport *const *each = transports; is_queue && *each; each++)
        g_string_append_printf(known, ", %s", (*each)->name);
    for (const struct service *const *each = services; !is_queue && *each; each++)
        if ((*each)->section)
            g_string_append_printf(known, ", [%s]", (*each)->section);

    if (is_queue)
        config_error(section, "connector", "unknown connector \"%s\"; there are%s", connector_name(section),
                     known->str + 1);
    else
        config_error(section, NULL, "unknown section [%s]; there are [queue NAME]%s", section->kind,
                     known->str);
}

static void apply_section(struct section *section)
{
    bool is_queue = text_equal(section->kind, "queue");
    const struct transport *transport = is_queue ? transport_of(section) : NULL;
    const struct service *service = service_of(section);

    if (is_queue && !*section->name)
        config_error(section, NULL, "name the queue: [queue NAME]");
    if (transport) {
        const struct connector *connector = connector_find(connector_name(section));

        config_apply(section, (const struct config_key *[]){
                                  queue_keys, transport->keys, connector ? connector->keys : NULL,
                                  connector && connector->list ? run_keys : NULL, NULL});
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

    /* So that their defaults apply. */
    if (!config_count("worker"))
        config_add("worker", "", 0);
    if (!config_count("database"))
        config_add("database", "", 0);
    for (struct section *section = config_next(NULL, NULL); section; section = section->next)
        apply_section(section);
    if (config_error_count)
        return false;

    /* Only now, so that a check may rely on every required setting. */
    for (const struct section *section = config_next(NULL, NULL); section; section = section->next) {
        const struct service *service = service_of(section);
        void (*check)(const struct section *) = service ? service->check : transport_of(section)->check;

        has_work |= !service || service->works_alone;
        if (check)
            check(section);
    }
    if (!has_work)
        config_error_at(0, "there is nothing to do: add a [queue NAME] section");
    return !config_error_count;
}
