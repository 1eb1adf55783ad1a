#pragma once

#include "capture/control.h"
#include "config/config.h"

/* Takes a lease on this job's sidecar, starting one if the node has none. Fills in an automatic link port.
 * Returns the lease's connection, or -1 after saying why not. `sidecar` is 0 if it lies outside our pid
 * namespace. */
int gp_join_sidecar(gp_config *config, gp_ticket *ticket, pid_t *sidecar);
