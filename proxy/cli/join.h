#pragma once

#include "capture/control.h"
#include "config/config.h"

/* Takes a lease on this job's sidecar, starting one if the node has none. Fills in an automatic link port.
 * Returns the lease's connection, or -1 after saying why not. */
int gp_join_sidecar(gp_config *config, gp_ticket *ticket);
