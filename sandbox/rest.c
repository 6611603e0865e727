/* What the three third-party protocols share: routes, Basic authentication, and stored answers. */
#include "sandbox.h"

#include <fnmatch.h>
#include <microhttpd.h>

static json_t *answers;

bool route_find(struct call *call, const struct route *routes)
{
    const struct route *route = routes;

    while (route->path &&
           !(same(call->method, route->method) && fnmatch(route->path, call->path, FNM_PATHNAME) == 0))
        route++;
    if (!route->path)
        return false;

    const char *star = strchr(route->path, '*');
    const char *id = star ? call->path + (star - route->path) : "";

    json_object_set_new(call->kept, "path_id", json_stringn(id, strcspn(id, "/")));
    call->path_id = text_of(call->kept, "path_id");
    call->route = route;
    call->action = route->action;
    call->undo = route->undo;
    call->lookup = same(call->method, "GET");
    call->key = call->lookup ? "" : call_header(call, "Idempotency-Key");
    return true;
}

bool basic_user_begins(const struct call *call, const char *prefix)
{
    char *user = MHD_basic_auth_get_username_password(call->connection, NULL);
    bool begins = user && strncmp(user, prefix, strlen(prefix)) == 0;

    MHD_free(user);
    return begins;
}

static char *answer_name(const struct call *call, const char *scope)
{
    return format("%s %s %s", call->provider->name, scope, call->key);
}

const json_t *replay_find(const struct call *call, const char *scope, int64_t life_ms)
{
    char *name = answer_name(call, scope);
    const json_t *stored = json_object_get(answers, name);

    free(name);
    return stored && clock_ms() < number_of(stored, "at_ms") + life_ms ? stored : NULL;
}

void replay_store(const struct call *call, const char *scope, const char *request)
{
    if (!*call->key)
        return;

    char *name = answer_name(call, scope);
    json_t *stored = member(&answers, name, json_object);

    set_number(stored, "at_ms", clock_ms());
    set_number(stored, "status", call->status);
    set_text(stored, "reply", call->reply);
    set_text(stored, "request", request);
    free(name);
}

void replay_reply(struct call *call, const json_t *stored)
{
    call->status = number_of(stored, "status");
    call->reply = format("%s", text_of(stored, "reply"));
    call->reply_size = strlen(call->reply);
}
