/* A program's new connection. Under `run`, its connect is answered only after the far sidecar has reached the
 * far program, so that refused looks refused and processes may start in any order. */
#include "node.h"

#include <errno.h>
#include <stdlib.h>

enum {
    MOST_HANG_UPS = 3, /* before an answer, failed TLS handshakes too; one may be the network's fault */
};

typedef struct dial {
    gp_program program;
    gp_node *node;
    gp_address target, source;
    gp_client *client; /* there is this or `app` */
    gp_stream *app, *wire;
    enum {
        PROBING, /* TCP tells a missing sidecar from missing RDMA, and sooner */
        OVER_RDMA,
        FALLEN_BACK,
    } stage;
    gp_verbs_text no_rdma; /* why it fell back */
    gp_hello ours, theirs;
    gp_hello_reader reader;
    gp_listener *door; /* for this one connection */
    gp_address caller;
    gp_route route; /* of a direct connection, and why it is one */
    const char *cause;
    const struct gp_silence *silence; /* if one is remembered, the dial ends as it starts */
    bool timed_out;
    unsigned hang_ups;
    uv_timer_t timer;
} dial;

static void end(dial *d)
{
    gp_client_close(d->client);
    gp_stream_abandon(d->app, true);
    gp_stream_abandon(d->wire, true);
    if (d->door)
        d->door->close(d->door);
    gp_free_with_timer(&d->timer);
    gp_lease_unhold(d->program.lease);
}

static void refuse(dial *d, int error)
{
    gp_lease_warn_of_shortage(d->program.lease, -error);
    gp_client_reply(d->client, GP_TELL_ERRNO, (uint64_t)error, "");
    end(d);
}

static void warn_direct(const dial *d, const char *outcome)
{
    gp_lease *lease = d->program.lease;
    lease->tally.connections[d->route]++;
    if (d->route == GP_ROUTE_NO_SIDECAR)
        gp_lease_warn(lease, GP_TOPIC_NO_SIDECAR, &d->target, "no sidecar at %s, port %u (%s); %s",
                      gp_address_host(&d->target).text, (unsigned)d->node->config.link_port, d->cause,
                      outcome);
    else
        gp_lease_warn(lease, GP_TOPIC_NOT_SERVED, &d->target, "no program %s listens at %s; %s",
                      d->app ? "that gradpack serves" : "under gradpack run",
                      gp_address_endpoint(&d->target).text, outcome);
}

static void note_direct_success(dial *d)
{
    if (d->timed_out)
        gp_silence_remember(d->node, &d->target, 0);
    if (d->cause)
        warn_direct(d, "going direct");
}

static void on_far_opened(void *owner, int status)
{
    dial *d = owner;
    if (status == 0) {
        note_direct_success(d);
        gp_lease_relay(d->program.lease, d->app, d->wire);
        d->app = d->wire = NULL;
    }
    end(d);
}

static void relay(dial *d)
{
    static const gp_stream_events events = {.opened = on_far_opened};
    if (gp_tcp.dial(&gp_tcp, d->node->loop, &d->target, &events, d, &d->wire) < 0)
        end(d);
}

static void without_link(dial *d, gp_route route, const char *cause)
{
    d->route = route;
    d->cause = cause;
    uv_timer_stop(&d->timer);
    gp_stream_abandon(d->wire, false);
    d->wire = NULL;
    if (gp_node_needs_links(d->node)) {
        warn_direct(d, d->node->tls ? "with TLS, the connection is refused"
                                    : "link.require refuses the connection");
        refuse(d, ECONNREFUSED);
    } else if (d->app) {
        relay(d);
    } else if (d->silence) {
        if (d->silence->address.port == 0)
            warn_direct(d, "going direct");
        gp_client_reply(d->client, GP_TELL_DIRECT, 0, "");
        end(d);
    } else {
        gp_client_reply(d->client, GP_TELL_TRY_DIRECT, 0, "");
    }
}

/* Where other links show a sidecar, the network is at fault. Going direct would last for the whole job. */
static void without_sidecar(dial *d, const char *cause)
{
    if (gp_ties_reach(d->node, &d->target))
        refuse(d, ECONNREFUSED);
    else
        without_link(d, GP_ROUTE_NO_SIDECAR, cause);
}

static void open_wire(dial *d);

static void give_up(dial *d, const char *what, const char *why)
{
    char text[400];
    snprintf(text, sizeof text, "%s %s: %s", what, gp_address_host(&d->target).text, why);
    gp_lease_fail_job(d->program.lease, NULL, text);
    refuse(d, ECONNREFUSED);
}

/* A peer that is just leaving fails in the same way, so RDMA gets the blame only once TCP has worked. */
// NOLINTNEXTLINE(misc-no-recursion): each stage opens one wire
static void without_rdma(dial *d, const char *why)
{
    snprintf(d->no_rdma.text, sizeof d->no_rdma.text, "%s", why);
    d->stage = FALLEN_BACK;
    open_wire(d);
}

static void on_silence(uv_timer_t *timer)
{
    dial *d = timer->data;
    if (d->stage == OVER_RDMA) {
        without_rdma(d, "no answer within link.connect_timeout");
        return;
    }
    /* A pre-empted host comes back with its sidecar, and must then get links again. */
    if (gp_ties_reach(d->node, &d->target) || gp_metrics_has_peer(&d->node->past, &d->target)) {
        refuse(d, ETIMEDOUT);
        return;
    }
    d->timed_out = true;
    gp_silence_remember(d->node, &d->target, d->target.port);
    without_link(d, GP_ROUTE_NO_SIDECAR, "no answer within link.connect_timeout");
}

static void carry(dial *d, gp_stream *app)
{
    gp_lease_carry(&d->program, app, d->wire, &d->ours, &d->theirs);
    d->app = d->wire = NULL;
    end(d);
}

/* Any local process could knock, so only the address that the caller reported is let in. */
static void on_knock(void *owner, gp_stream *app)
{
    dial *d = owner;
    if (app->remote.port != d->caller.port || !gp_address_same_host(&app->remote, &d->caller)) {
        gp_stream_abandon(app, true);
        return;
    }
    carry(d, app);
}

static void on_no_knock(uv_timer_t *timer)
{
    end(timer->data);
}

static void on_report(void *owner, gp_client *client, const gp_request *request)
{
    dial *d = owner;
    bool connected = request && request->kind == GP_ASK_CONNECTED;
    gp_client_close(client);
    d->client = NULL;
    if (connected && d->door && d->door->accept(d->door, on_knock, d) == 0) {
        const gp_config *config = &d->node->config;
        /* BytePS registers thousands of buffers before it knocks. */
        uint64_t patience_ms = d->program.verbs ? config->dead_timeout_ms : config->connect_timeout_ms;
        d->caller = request->address;
        uv_timer_start(&d->timer, on_no_knock, patience_ms, 0);
        return;
    }
    if (connected)
        note_direct_success(d);
    end(d);
}

static void open_door(dial *d)
{
    gp_address near = gp_address_loopback(&d->target);
    int status = d->program.verbs ? gp_ingress_listen(&d->node->ingress, gp_program_for_ingress(&d->program),
                                                      &d->source, &d->target, &d->door)
                                  : gp_tcp.listen(&gp_tcp, d->node->loop, &near, &d->door);
    uv_timer_stop(&d->timer);
    if (status < 0 && d->program.verbs)
        give_up(d, "cannot take the job's RDMA connection to", gp_verbs_explain(status).text);
    else if (status < 0)
        refuse(d, -status);
    else
        gp_client_reply(d->client, GP_TELL_DETOUR, d->door->local.port, "");
}

// NOLINTNEXTLINE(misc-no-recursion): each stage opens one wire
static void on_answer(void *owner, const gp_hello *answer, const char *error)
{
    dial *d = owner;
    if (!answer && d->stage == OVER_RDMA) {
        without_rdma(d, error);
    } else if (!answer && !d->reader.have && ++d->hang_ups < MOST_HANG_UPS) {
        open_wire(d);
    } else if (!answer) {
        without_sidecar(d, error);
    } else if (answer->status == GP_HELLO_NO_VERSION || !gp_hello_version(answer)) {
        without_link(d, GP_ROUTE_NO_SIDECAR, "it speaks no link version that this one does");
    } else if (answer->status == GP_HELLO_NOT_SERVED || answer->verbs != d->ours.verbs) {
        without_link(d, GP_ROUTE_NOT_UNDER_RUN, "");
    } else if (answer->status != GP_HELLO_OK) {
        refuse(d, ECONNREFUSED);
    } else if (!(d->wire = gp_tie_up(d->program.lease, d->wire, &d->ours, answer,
                                     d->stage == OVER_RDMA ? GP_TIE_DIALLED_RDMA : GP_TIE_DIALLED))) {
        refuse(d, ENOMEM);
    } else if (d->stage == FALLEN_BACK && d->node->config.require_rdma) {
        give_up(d, "rdma.require is set, and there is no RDMA link to", d->no_rdma.text);
    } else {
        if (d->stage == FALLEN_BACK)
            gp_lease_warn(d->program.lease, GP_TOPIC_NO_RDMA, &d->target, "no RDMA link to %s: %s. Using TCP",
                          gp_address_host(&d->target).text, d->no_rdma.text);
        d->theirs = *answer;
        if (d->app)
            carry(d, d->app);
        else
            open_door(d);
    }
}

// NOLINTNEXTLINE(misc-no-recursion): each stage opens one wire
static void on_opened(void *owner, int status)
{
    dial *d = owner;
    if (status < 0 && d->stage == OVER_RDMA) {
        without_rdma(d, gp_verbs_explain(status).text);
    } else if (gp_is_shortage(status)) {
        refuse(d, -status);
    } else if ((status == UV_ECONNRESET || status == UV_ECONNABORTED) && ++d->hang_ups < MOST_HANG_UPS) {
        open_wire(d);
    } else if (status < 0) {
        without_sidecar(d, uv_strerror(status));
    } else if (d->stage == PROBING && gp_node_prefers_rdma(d->node, d->wire)) {
        d->stage = OVER_RDMA;
        open_wire(d);
    } else if (!(d->wire = gp_node_secure(d->node, d->wire, true))) {
        refuse(d, ENOMEM);
    } else {
        d->ours = gp_node_hello(d->node, d->program.lease);
        d->ours.port = d->target.port;
        d->ours.verbs = d->program.verbs;
        d->ours.resumable = uv_random(NULL, NULL, d->ours.stream, sizeof d->ours.stream, 0, NULL) == 0;
        gp_hello_send(d->wire, &d->ours);
        gp_hello_expect(&d->reader, d->wire, on_answer, d);
    }
}

// NOLINTNEXTLINE(misc-no-recursion): each stage opens one wire
static void open_wire(dial *d)
{
    static const gp_stream_events events = {.opened = on_opened};
    gp_node *node = d->node;
    const gp_transport *transport = d->stage == OVER_RDMA ? &node->rdma.base : &gp_tcp;
    gp_address sidecar = d->target;
    sidecar.port = (uint16_t)node->config.link_port;
    gp_stream_abandon(d->wire, false);
    d->wire = NULL;
    int status = transport->dial(transport, node->loop, &sidecar, &events, d, &d->wire);
    if (status < 0)
        on_opened(d, status);
    else
        uv_timer_start(&d->timer, on_silence, node->config.connect_timeout_ms, 0);
}

/* NULL if out of memory. */
static dial *new_dial(const gp_program *program, const gp_address *target)
{
    dial *d = malloc(sizeof *d);
    if (!d)
        return NULL;
    *d = (dial){.program = *program, .node = program->lease->node, .target = *target};
    uv_timer_init(d->node->loop, &d->timer);
    d->timer.data = d;
    gp_lease_hold(program->lease);
    return d;
}

static void start(dial *d)
{
    d->silence = gp_silence_find(d->node, &d->target);
    if (d->silence)
        without_link(d, GP_ROUTE_NO_SIDECAR, "it was silent a moment ago");
    else
        open_wire(d);
}

void gp_dial(const gp_program *program, gp_client *client, const gp_request *request)
{
    bool is_peer = gp_subnets_contain(&program->lease->node->config.peers, request->address.ip);
    dial *d = is_peer ? new_dial(program, &request->address) : NULL;
    if (!d) {
        program->lease->tally.connections[GP_ROUTE_NOT_A_PEER] += !is_peer;
        gp_client_reply(client, is_peer ? GP_TELL_ERRNO : GP_TELL_DIRECT, ENOMEM, "");
        gp_client_close(client);
        return;
    }
    d->source = request->source;
    d->client = client;
    client->owner = d;
    client->handler = on_report;
    start(d);
}

void gp_dial_for_stream(const gp_program *program, gp_stream *app, const gp_address *target)
{
    dial *d = new_dial(program, target);
    if (!d) {
        gp_stream_abandon(app, true);
        return;
    }
    d->app = app;
    if (gp_subnets_contain(&d->node->config.peers, target->ip))
        start(d);
    else
        without_link(d, GP_ROUTE_NO_SIDECAR, "it is outside link.peers");
}
