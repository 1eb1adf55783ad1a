/* What a CPU back end provides. Kernels take whole blocks; the engine pads a ragged tail. */
#pragma once

#include "codec/cpu.h"

typedef struct gp_blocks {
    gp_dtype dtype;
    bool delta;
    uint32_t seed;
    size_t first; /* the first block's number within its chunk */
    size_t count;
    const uint8_t *values; /* encode only */
    uint8_t *residual;     /* encode without delta only */
    uint8_t *decoded;      /* with delta: the mirror, updated in place */
    uint8_t *packed;
} gp_blocks;

/* Sums of squares, which kernels add to. The encoder leaves them undefined with `delta`. */
typedef struct gp_energy {
    double input;
    double target; /* of what is to be packed: input + residual, or input - mirror */
} gp_energy;

struct gp_kernels {
    const char *name;
    /* False, with the outputs undefined, if a value is not finite or too large to decode safely. */
    bool (*encode)(const gp_blocks *blocks, gp_energy *energy);
    void (*decode)(const gp_blocks *blocks);
    /* Adds the squares of values[i] and of values[i] - mirror[i] to lane i % GP_RUN. Takes whole runs. */
    void (*compare)(gp_dtype dtype, const uint8_t *values, const uint8_t *mirror, size_t count,
                    float input[GP_RUN], float difference[GP_RUN]);
    uint64_t (*hash)(const void *data, size_t size, uint64_t seed);
};

extern const gp_kernels gp_kernels_scalar;
extern const gp_kernels gp_kernels_avx2;
