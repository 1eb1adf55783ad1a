/* The ports that commands listen on. A link may reach these and no others, since MXNet's server unpickles
 * what it is sent. */
#include "node.h"

#include <stdlib.h>

enum {
    MOST_PORTS = 4096 /* nobody tells us when one closes, so the oldest is forgotten */
};

static void remove_port(gp_node *node, gp_port *port)
{
    TAILQ_REMOVE(&node->ports, port, entry);
    node->port_count--;
    free(port);
}

void gp_ports_add(gp_node *node, const gp_program *program, const gp_request *request)
{
    gp_port *port = malloc(sizeof *port);
    if (!port)
        return;
    *port = (gp_port){.address = request->address, .v6_only = request->v6_only, .program = *program};
    TAILQ_INSERT_HEAD(&node->ports, port, entry);
    if (++node->port_count > MOST_PORTS)
        remove_port(node, TAILQ_LAST(&node->ports, gp_ports));
}

static bool covers(const gp_port *port, const gp_address *address)
{
    if (port->address.port != address->port)
        return false;
    if (!gp_address_is_any(&port->address))
        return gp_address_same_host(&port->address, address);
    return gp_address_is_v4(&port->address) ? gp_address_is_v4(address)
                                            : !port->v6_only || !gp_address_is_v4(address);
}

const gp_program *gp_ports_find(const gp_node *node, const gp_address *address)
{
    const gp_port *port;
    TAILQ_FOREACH (port, &node->ports, entry)
        if (covers(port, address))
            return &port->program;
    return NULL;
}

void gp_ports_forget(gp_node *node, const gp_lease *lease)
{
    for (gp_port *port = TAILQ_FIRST(&node->ports), *next; port; port = next) {
        next = TAILQ_NEXT(port, entry);
        if (port->program.lease == lease)
            remove_port(node, port);
    }
}
