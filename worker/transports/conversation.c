#include "conversation.h"

#include "core/loop.h"
#include "db/owner.h"

struct conversation {
    struct http_options options;
    struct exchange exchange;
    decider *decide;
    conversation_pace *pace;
    conversation_end *finish;
    struct timer pause;
    struct decision decision;
    struct http_response responses[MAX_REQUESTS];
};

static void proceed(struct conversation *conversation);

static void on_response(void *arg, struct http_response response)
{
    struct conversation *conversation = arg;

    conversation->responses[conversation->exchange.count++] = response;
    decision_free(&conversation->decision);
    proceed(conversation);
}

static void on_owner(void *arg, const char *owner)
{
    on_response(arg, owner ? response_answered(200, NULL, owner, strlen(owner))
                           : response_failed(HTTP_NOT_SENT, "a database did not answer"));
}

static void on_connected(void *arg)
{
    const struct http_options *options = &((struct conversation *)arg)->options;

    if (options->connected)
        options->connected(options->arg);
}

static void send_request(void *arg)
{
    struct conversation *conversation = arg;
    const struct http_options *options = &conversation->options;

    if (clock_ms() > options->start_by_ms)
        on_response(conversation,
                    response_failed(HTTP_NOT_SENT, "the lease ended before the request could leave"));
    else
        http_send(&conversation->decision.request,
                  &(struct http_options){options->settings, options->start_by_ms, options->end_ms,
                                         on_connected, on_response, conversation});
}

static void proceed(struct conversation *conversation)
{
    const struct http_options *options = &conversation->options;
    struct decision *decision = &conversation->decision;

    conversation->exchange.now = time(NULL);
    conversation->decide(&conversation->exchange, decision);
    if (conversation->exchange.count == MAX_REQUESTS &&
        (decision->kind == DECIDED_REQUEST || decision->kind == DECIDED_OWNER_QUERY))
        decision_free(decision);

    if (decision->kind == DECIDED_OWNER_QUERY) {
        owner_find(decision->object, decision->presumed_saga, decision->presumed_step, on_owner,
                   conversation);
    } else if (decision->kind == DECIDED_REQUEST && conversation->pace) {
        timer_start(&conversation->pause, conversation->pace(options->arg), send_request, conversation);
    } else if (decision->kind == DECIDED_REQUEST) {
        send_request(conversation);
    } else {
        conversation->finish(options->arg, &conversation->exchange, decision);
        decision_free(decision);
        for (size_t i = 0; i < conversation->exchange.count; i++)
            response_free(&conversation->responses[i]);
        free(conversation);
    }
}

void conversation_start(const struct http_options *options, struct exchange exchange, decider *decide,
                        conversation_pace *pace, conversation_end *finish)
{
    struct conversation *conversation =
        NEW(struct conversation, *options, exchange, decide, pace, .finish = finish);

    conversation->exchange.settings = options->settings;
    conversation->exchange.responses = conversation->responses;
    proceed(conversation);
}
