#pragma once

#include "types.h"

enum {
    GP_CONFIG_KEYS = 14
};

/* The key's number, or -1 and an error that names the nearest valid key. */
int gp_config_find(const char *name, gp_config_error *error);
bool gp_config_set(gp_config *config, int key, const char *value, gp_config_error *error);
