/* The cluster's settings. docs/config.md describes each key. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum {
    GP_CONFIG_MOST_SUBNETS = 64,
    GP_CONFIG_MOST_KEY_RANGES = 256,
};

typedef enum gp_preset {
    GP_PRESET_BALANCED,
    GP_PRESET_LOSSLESS,
} gp_preset;

typedef struct gp_subnets {
    size_t count;
    struct gp_subnet {
        uint8_t ip[16]; /* IPv4 is held mapped, and its prefix counts those 96 bits too */
        uint8_t prefix;
    } items[GP_CONFIG_MOST_SUBNETS];
} gp_subnets;

typedef struct gp_key_ranges {
    size_t count;
    struct gp_key_range {
        uint64_t first, last;
    } items[GP_CONFIG_MOST_KEY_RANGES];
} gp_key_ranges;

/* Where a key takes `auto`, that is held as 0. */
typedef struct gp_config {
    uint64_t preset; /* a gp_preset */
    char kernels[16];
    uint64_t threads;
    bool lz4;
    gp_key_ranges exact_keys;
    uint64_t state_memory;
    uint64_t workers;
    uint64_t link_port;
    uint8_t link_address[16];
    gp_subnets peers;
    bool require_sidecar;
    uint64_t connect_timeout_ms, dead_timeout_ms, drain_timeout_ms;
} gp_config;

typedef struct gp_config_error {
    char text[1024];
} gp_config_error;

void gp_config_defaults(gp_config *config);
/* After a failure of either, `config` is partly changed and should be discarded. */
bool gp_config_read(gp_config *config, const char *path, gp_config_error *error);
bool gp_config_assign(gp_config *config, const char *assignment,
                      gp_config_error *error); /* section.key=value */

/* Every setting, as a file that reads back the same. */
void gp_config_print(const gp_config *config, FILE *out);

bool gp_subnets_contain(const gp_subnets *subnets, const uint8_t ip[16]);
bool gp_key_ranges_contain(const gp_key_ranges *ranges, uint64_t key);
