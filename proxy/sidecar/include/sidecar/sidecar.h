/* The sidecar: it joins captured connections to links, for as long as some `gradpack run` holds a lease. */
#pragma once

#include "config/config.h"

/* Serves a descriptor from gp_control_listen, on which a first GP_ASK_JOIN is already waiting.
 * `config` names its link port, and `settings` is what joiners must match. Returns an exit status. */
int gp_sidecar_main(const gp_config *config, uint64_t settings, int control);
