/* Constants of the rotated 2-bit codec, shared by its back ends. docs/link.md gives the format. */
#pragma once

#include "kernels.h"

#include <math.h>

enum {
    RUNS = GP_BLOCK / GP_RUN,

    /* A packed block. */
    AT_SCALE = 0,
    AT_GAINS = 2,
    AT_SIGN_PLANE = 6,
    AT_LEVEL_PLANE = 38,

    GAIN_LIMIT = 14,
    GAIN_ZERO_RUN = 15,

    /* A Gaussian's Lloyd-Max levels, 0.4528 and 1.5104, are as 3 to 10. */
    LEVEL_LOW = 3,
    LEVEL_HIGH = 10,

    /* The encoder scales each block to this norm and rounds it to integers. The transform's outputs then
     * have this RMS and stay under 16 times it, so they fit 16 bits, and one threshold fits all blocks. */
    NORM = 2000,
    LEVEL_THRESHOLD = 1963, /* 0.9816 of NORM, midway between the levels */

    SCALE_SHIFT = 15,     /* a scale is a positive float's top 16 bits after the sign */
    SCALE_LIMIT = 0xF300, /* 2^116: times the largest sum of levels, it is still finite */
};

#define SIGN_STEP 0x9E3779B9U
#define SIGN_MIX_1 0x85EBCA6BU
#define SIGN_MIX_2 0xC2B2AE35U

/* Larger values are refused: a block can decode to 2^11 times its largest value. */
#define PEAK_LIMIT 0x1p110F

/* Whether a sum of squares is far from both overflow and underflow. False for NaN. */
static inline bool energy_is_safe(double energy)
{
    return energy >= 0x1p-60 && energy <= 0x1p100;
}

/* The quarter of a block on which its distance from the mirror is measured. */
static inline bool is_sampled(size_t index)
{
    return index / 8 % 4 == index / GP_RUN % 4;
}

/* The unbiased scale |y|^2 / <y, q>, in the input's units. */
static inline float unbiased_scale(float norm, int32_t dot)
{
    return dot ? norm * (float)NORM / (float)dot : 0.0F;
}

static inline uint16_t scale_to_bits(float scale)
{
    return (uint16_t)((gp_float_bits(scale) + (1U << (SCALE_SHIFT - 1))) >> SCALE_SHIFT);
}

static inline float scale_from_bits(uint16_t bits)
{
    return gp_bits_float((uint32_t)gp_min(bits, SCALE_LIMIT) << SCALE_SHIFT);
}

/* Other back ends hand the rare block of extreme values to the scalar code. */
bool gp_rotated_encode_block(const gp_blocks *blocks, size_t index, gp_energy *energy);
