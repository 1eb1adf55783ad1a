/* What comes in by the control socket: from commands, and from the library in their programs. */
#include "node.h"

/* If it cannot, the job either fails or is warned. */
static bool can_take_verbs(gp_node *node, gp_lease *lease)
{
    if (gp_node_has_verbs(node))
        return true;
    if (node->tls)
        gp_lease_fail_job(lease, NULL, node->no_rdma.text);
    else
        gp_lease_warn(lease, GP_TOPIC_NO_INGRESS, NULL, "%s; the job's RDMA traffic goes direct",
                      node->no_rdma.text);
    return false;
}

static void answer(gp_client *client, gp_reply_kind kind, uint64_t number)
{
    gp_client_reply(client, kind, number, "");
    gp_client_close(client);
}

static void hear_program(gp_node *node, gp_client *client, const gp_request *request)
{
    gp_lease *lease = gp_lease_find(node, request->lease);
    if (!lease || (request->verbs && !can_take_verbs(node, lease))) {
        answer(client, node->tls && request->verbs ? GP_TELL_ERRNO : GP_TELL_DIRECT, 0);
        return;
    }
    const gp_config *config = &node->config;
    gp_program program = {.lease = lease,
                          .facts = {.workers = config->workers ? (uint32_t)config->workers : request->workers,
                                    .servers = config->servers ? (uint32_t)config->servers : request->servers,
                                    .process = (uint64_t)client->pid},
                          .verbs = request->verbs,
                          .worker = request->worker,
                          .server = request->server};
    if (request->kind == GP_ASK_CONNECT) {
        gp_dial(&program, client, request);
        return;
    }
    if (request->kind == GP_ASK_LISTEN)
        gp_ports_add(node, &program, request);
    answer(client, GP_TELL_DONE,
           request->kind == GP_ASK_WILL_LISTEN ? gp_ports_expect(node, request->address.port) : 0);
}

void gp_node_hear(void *owner, gp_client *client, const gp_request *request)
{
    gp_node *node = owner;
    if (!request) {
        answer(client, GP_TELL_DIRECT, 0);
    } else if (request->kind == GP_ASK_JOIN && gp_node_is_leaving(node)) {
        gp_node_stop(node); /* the command then starts a successor */
    } else if (request->kind == GP_ASK_JOIN) {
        gp_lease_join(node, client, request);
    } else if (request->kind == GP_ASK_STATUS) {
        gp_monitor_send_status(node, client);
        gp_client_close(client);
    } else {
        hear_program(node, client, request);
    }
}
