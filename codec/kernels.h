/* What a CPU back end provides. Kernels take whole blocks; the engine pads a ragged tail. */
#pragma once

#include "codec/cpu.h"

typedef struct gp_blocks {
    gp_dtype dtype;
    bool mirrored; /* `decoded` is a mirror, and is updated in place */
    bool delta;
    uint32_t seed;
    size_t first; /* the first block's number within its chunk */
    size_t count;
    const uint8_t *values; /* encode only */
    uint8_t *residual;     /* encode without delta only */
    uint8_t *decoded;
    uint8_t *copy; /* decode with a mirror only: gets the values too */
    uint8_t *packed;
} gp_blocks;

/* Sums of squares, which the encoder adds to. */
typedef struct gp_energy {
    double input;                        /* undefined with delta */
    double target;                       /* of what is packed: input + residual, or input - mirror */
    double sample_size, sample_distance; /* with a mirror: of input and of input - mirror, on a sample */
} gp_energy;

struct gp_kernels {
    const char *name;
    /* False, with the outputs undefined, if a value is not finite or too large to decode safely. */
    bool (*encode)(const gp_blocks *blocks, gp_energy *energy);
    void (*decode)(const gp_blocks *blocks);
    uint64_t (*hash)(const void *data, size_t size, uint64_t seed);
};

extern const gp_kernels gp_kernels_scalar;
extern const gp_kernels gp_kernels_avx2;
