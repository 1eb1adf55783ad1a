/* The sending end of a link: decides how each chunk travels, and keeps residuals and pull slots.
 * gp_pack runs on any thread; all else runs on the loop's. */
#pragma once

#include "admin/shadow.h"
#include "dissect/protocol.h"
#include "state/store.h"

enum {
    GP_EXACT_FIRST = 4,    /* pushes or versions of a key: initial weights, a restored checkpoint */
    GP_EXACT_UP_TO = 2048, /* values in a tensor: biases, BatchNorm */
};

#define GP_LARGEST_TENSOR (1ULL << 36) /* values; a larger one passes exact */

typedef struct gp_tensor gp_tensor;

/* The caller fills in the first fields and zeroes the rest. */
typedef struct gp_packer {
    gp_store *store;
    uint64_t process; /* links of one process share its pull slots */
    bool lossless;    /* this link takes no part in anything lossy */
    bool same_node;   /* bytes cost nothing: pushes stay exact, and pulls go unpacked, with everyone's bits */
    bool uncoded; /* at present nothing is coded losslessly, so a mirror of exact values would buy nothing */
    uint64_t mirror_limit; /* how much the receiver will keep */
    gp_codec_choice push;  /* the zone's */

    gp_index tensors;
    uint64_t mirror_cost;
    uint32_t mirrors;
} gp_packer;

/* The state for a mark. NULL, with the reason, if its bytes are to travel as literals. */
gp_tensor *gp_packer_find(gp_packer *packer, const gp_mark *mark, gp_reason *exact);
/* The most bytes that so many of its values are packed into. */
size_t gp_packer_room(const gp_tensor *tensor, size_t count);
/* Once no gp_pack of this packer is running. */
void gp_packer_clear(gp_packer *packer);

typedef struct gp_pack_plan {
    gp_tensor *tensor;
    uint64_t key;
    gp_role role;
    uint64_t offset;
    uint32_t count;
    const void *state;       /* plans with the same state must be packed one at a time, in order */
    uint32_t links, readers; /* for a shared pull: how many links take it, and how many should */
    bool was_complete;       /* all of them did at some time */
    bool all_near;           /* none leaves the node, so loss would buy nothing */
} gp_pack_plan;

/* The values start at a multiple of GP_RUN, and cross no multiple of GP_CHUNK. */
gp_pack_plan gp_packer_plan(gp_tensor *tensor, uint64_t offset, uint32_t count);

typedef struct gp_packed {
    gp_chunk chunk;
    gp_reason reason; /* why it is not packed */
    bool encoded;     /* for this link, and not for an earlier one that shares the slot */
    bool apart;       /* of a pull: some workers get other versions, as in an asynchronous job */
} gp_packed;

/* For GP_DIRECT and GP_DELTA, fills `packed`. For GP_LITERAL, GP_EXACT and GP_CHANGE, the bytes to send are
 * in `values`, which this may have overwritten. */
gp_packed gp_pack(const gp_pack_plan *plan, uint8_t *values, uint8_t *packed);
/* The same, and it measures the error in this one message. */
gp_packed gp_pack_measured(const gp_pack_plan *plan, uint8_t *values, uint8_t *packed, gp_key_error *error);
/* The same for a result that will not be sent. It leaves `values` alone, and measures the error. */
gp_packed gp_pack_shadow(const gp_pack_plan *plan, const uint8_t *values, uint8_t *packed,
                         gp_key_error *error);
