/* The table of keys. */
#include "keys.h"
#include "codec/bytes.h"

#include <assert.h>
#include <ctype.h>
#include <stddef.h>
#include <strings.h>

#define FIELD(name) offsetof(gp_config, name)
#define HOUR_MS 3600000ULL

enum {
    LONGEST_NAME = 80
};

static const gp_key keys[] = {
    {"codec.preset", "balanced", &gp_type_preset, FIELD(preset), 0, 0},
    {"codec.exact_keys", "none", &gp_type_key_ranges, FIELD(exact_keys), 0, 0},
    {"codec.lz4", "true", &gp_type_switch, FIELD(lz4), 0, 0},
    {"codec.kernels", "auto", &gp_type_kernels, FIELD(kernels), 0, 0},
    {"codec.threads", "auto", &gp_type_count, FIELD(threads), 1, 128},
    {"state.memory", "auto", &gp_type_size, FIELD(state_memory), 1000000, 1ULL << 44},
    {"job.workers", "auto", &gp_type_count, FIELD(workers), 1, 1000000},
    {"link.peers", "10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, fc00::/7", &gp_type_subnets, FIELD(peers), 0,
     0},
    {"link.port", "auto", &gp_type_count, FIELD(link_port), 1, 65535},
    {"link.address", "any", &gp_type_address, FIELD(link_address), 0, 0},
    {"link.require", "false", &gp_type_switch, FIELD(require_sidecar), 0, 0},
    {"link.connect_timeout", "3s", &gp_type_duration, FIELD(connect_timeout_ms), 100, 60000},
    {"link.dead_timeout", "2min", &gp_type_duration, FIELD(dead_timeout_ms), 5000, 24 * HOUR_MS},
    {"link.drain_timeout", "1min", &gp_type_duration, FIELD(drain_timeout_ms), 1000, 24 * HOUR_MS},
};
_Static_assert(sizeof keys / sizeof *keys == GP_CONFIG_KEYS, "keys.h counts the keys");

static size_t edit_distance(const char *typed, const char *valid)
{
    size_t row[LONGEST_NAME + 1], size = strlen(valid);
    for (size_t j = 0; j <= size; j++)
        row[j] = j;
    for (; *typed; typed++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= size; j++) {
            size_t replace = diagonal + (tolower((unsigned char)*typed) != valid[j - 1]);
            diagonal = row[j];
            row[j] = gp_min(replace, gp_min(row[j], row[j - 1]) + 1);
        }
    }
    return row[size];
}

static const char *without_section(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

int gp_config_find(const char *name, gp_config_error *error)
{
    const char *nearest = NULL;
    size_t least = SIZE_MAX;
    for (int i = 0; i < GP_CONFIG_KEYS; i++) {
        if (strcasecmp(name, keys[i].name) == 0)
            return i;
        /* The key counts for more than its section, so a key in the wrong section finds its home. */
        size_t distance = edit_distance(name, keys[i].name) +
                          2 * edit_distance(without_section(name), without_section(keys[i].name));
        if (distance < least) {
            least = distance;
            nearest = keys[i].name;
        }
    }
    gp_config_fail(error, "unknown key '%.*s'; the nearest valid key is %s", LONGEST_NAME, name, nearest);
    return -1;
}

bool gp_config_set(gp_config *config, int key, const char *value, gp_config_error *error)
{
    char copy[GP_CONFIG_LONGEST_LINE];
    if ((size_t)snprintf(copy, sizeof copy, "%s", value) >= sizeof copy)
        return gp_config_fail(error, "%s: the value is longer than %zu bytes", keys[key].name,
                              sizeof copy - 1);
    char *text = gp_config_trim(copy);
    size_t size = strlen(text);
    if (size >= 2 && strchr("\"'", text[0]) && text[size - 1] == text[0]) {
        text[size - 1] = '\0';
        text = gp_config_trim(text + 1);
    }
    gp_config_error why;
    return keys[key].type->parse(&keys[key], text, (char *)config + keys[key].offset, &why) ||
           gp_config_fail(error, "%s cannot be '%.60s': %s", keys[key].name, value, why.text);
}

void gp_config_defaults(gp_config *config)
{
    *config = (gp_config){0};
    for (int i = 0; i < GP_CONFIG_KEYS; i++) {
        gp_config_error error;
        bool valid = gp_config_set(config, i, keys[i].fallback, &error);
        assert(valid);
        (void)valid;
    }
}

bool gp_config_assign(gp_config *config, const char *assignment, gp_config_error *error)
{
    const char *equals = strchr(assignment, '=');
    if (!equals)
        return gp_config_fail(error, "expected section.key=value, not '%.*s'", LONGEST_NAME, assignment);
    char name[LONGEST_NAME + 1];
    snprintf(name, sizeof name, "%.*s", (int)gp_min((size_t)(equals - assignment), LONGEST_NAME), assignment);
    int key = gp_config_find(gp_config_trim(name), error);
    return key >= 0 && gp_config_set(config, key, equals + 1, error);
}

void gp_config_print(const gp_config *config, FILE *out)
{
    for (const gp_key *key = keys; key < keys + GP_CONFIG_KEYS; key++) {
        const char *name = without_section(key->name);
        size_t prefix = (size_t)(name - key->name);
        if (key == keys || strncmp(key->name, key[-1].name, prefix) != 0)
            fprintf(out, "%s[%.*s]\n", key == keys ? "" : "\n", (int)prefix - 1, key->name);
        fprintf(out, "%s = ", name);
        key->type->print(key, (const char *)config + key->offset, out);
        fputc('\n', out);
    }
}
