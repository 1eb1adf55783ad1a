/* The rotated 2-bit codec in plain C. It defines the format, and the order of every float sum. */
#include "rotated.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    LANES = 8
};

static float sum_lanes(const float v[LANES])
{
    return ((v[0] + v[1]) + (v[2] + v[3])) + ((v[4] + v[5]) + (v[6] + v[7]));
}

static float lane_energy(const float *run, size_t lane)
{
    const float *v = run + lane;
    return (v[0] * v[0] + v[8] * v[8]) + (v[16] * v[16] + v[24] * v[24]);
}

static float run_energies(const float block[GP_BLOCK], float energies[RUNS])
{
    for (size_t run = 0; run < RUNS; run++) {
        float lanes[LANES];
        for (size_t lane = 0; lane < LANES; lane++)
            lanes[lane] = lane_energy(block + run * GP_RUN, lane);
        energies[run] = sum_lanes(lanes);
    }
    return sum_lanes(energies);
}

static float block_energy(const float block[GP_BLOCK])
{
    float lanes[LANES] = {0};
    for (size_t run = 0; run < RUNS; run++)
        for (size_t lane = 0; lane < LANES; lane++)
            lanes[lane] += lane_energy(block + run * GP_RUN, lane);
    return sum_lanes(lanes);
}

static void flip_signs(int16_t v[GP_BLOCK], uint32_t seed, size_t block)
{
    uint16_t words[16];
    for (size_t i = 0; i < 8; i++) {
        uint32_t h = seed + (uint32_t)(block * 8 + i) * SIGN_STEP;
        h = (h ^ h >> 16) * SIGN_MIX_1;
        h = (h ^ h >> 13) * SIGN_MIX_2;
        gp_put32(&words[2 * i], h ^ h >> 16);
    }
    for (size_t row = 0; row < 16; row++)
        for (size_t column = 0; column < 16; column++) {
            int flip = -(words[column] >> row & 1);
            v[16 * row + column] = (int16_t)((v[16 * row + column] ^ flip) - flip);
        }
}

static void hadamard(int16_t v[GP_BLOCK])
{
    /* Eight identical stages give the same result as the usual eight strides, and compilers vectorise them.
     */
    for (int stage = 0; stage < 8; stage++) {
        int16_t next[GP_BLOCK];
        for (size_t i = 0; i < GP_BLOCK / 2; i++) {
            next[2 * i] = (int16_t)(v[i] + v[i + GP_BLOCK / 2]);
            next[2 * i + 1] = (int16_t)(v[i] - v[i + GP_BLOCK / 2]);
        }
        memcpy(v, next, sizeof next);
    }
}

static float power_of_two(int exponent)
{
    return gp_bits_float((uint32_t)(127 + exponent) << 23);
}

static void decode_block(const gp_blocks *b, size_t index)
{
    const uint8_t *packed = b->packed + index * GP_PACKED_BLOCK;
    int16_t v[GP_BLOCK];
    for (size_t i = 0; i < GP_BLOCK; i++) {
        int level = LEVEL_LOW + (packed[AT_LEVEL_PLANE + i / 8] >> i % 8 & 1) * (LEVEL_HIGH - LEVEL_LOW);
        v[i] = (int16_t)(level * (1 - 2 * (packed[AT_SIGN_PLANE + i / 8] >> i % 8 & 1)));
    }
    hadamard(v);
    flip_signs(v, b->seed, b->first + index);

    gp_dtype dtype = b->dtype;
    uint8_t *decoded = b->decoded + index * GP_BLOCK * gp_dtype_size(dtype);
    float scale = scale_from_bits(gp_get16(packed + AT_SCALE));
    for (size_t run = 0; run < RUNS; run++) {
        int gain = (int)(gp_get32(packed + AT_GAINS) >> 4 * run & 15);
        float step = scale * power_of_two(-gain);
        for (size_t i = run * GP_RUN; i < (run + 1) * GP_RUN; i++) {
            float value = (float)v[i] * step + 0.0F; /* never -0 */
            if (b->delta)
                value += gp_value_get(dtype, decoded, i);
            gp_value_put(dtype, decoded, i, gain == GAIN_ZERO_RUN ? 0.0F : value);
        }
    }
}

/* Brings a block whose squares overflow or vanish near 1, by a power of two that it reports. */
static bool normalise(const float input[GP_BLOCK], float target[GP_BLOCK], int *exponent, gp_energy *energy)
{
    float peak = 0;
    for (size_t i = 0; i < GP_BLOCK; i++)
        peak = fmaxf(peak, fabsf(target[i]));
    (void)frexpf(peak, exponent);
    for (size_t i = 0; i < GP_BLOCK; i++) {
        if (target[i] != 0 && !(fabsf(target[i]) < PEAK_LIMIT))
            return false;
        if (peak != 0 && !(fabsf(input[i]) < PEAK_LIMIT))
            return false;
    }
    for (size_t i = 0; i < GP_BLOCK; i++) {
        energy->input += (double)input[i] * input[i];
        energy->target += (double)target[i] * target[i];
        target[i] = ldexpf(target[i], -*exponent);
    }
    return true;
}

/* Levels the runs, and rounds the block to integers whose norm is NORM. Returns its norm before that. */
static float level_runs(const float target[GP_BLOCK], const float energies[RUNS], const bool zero[RUNS],
                        int16_t v[GP_BLOCK], uint8_t *packed)
{
    uint32_t largest = 0, gain_bits = 0;
    float gains[RUNS], levelled[RUNS];
    for (size_t run = 0; run < RUNS; run++)
        if (gp_float_bits(energies[run]) > largest)
            largest = gp_float_bits(energies[run]);
    for (size_t run = 0; run < RUNS; run++) {
        /* A float's bits are nearly its logarithm, so this is half the log of the energies' ratio, rounded.
         */
        uint32_t gain =
            (uint32_t)gp_min((largest - gp_float_bits(energies[run]) + (1U << 23)) >> 24, GAIN_LIMIT);
        gains[run] = power_of_two((int)gain);
        levelled[run] = energies[run] * (gains[run] * gains[run]);
        gain_bits |= (zero[run] ? GAIN_ZERO_RUN : gain) << 4 * run;
    }
    gp_put32(packed + AT_GAINS, gain_bits);

    float norm = sqrtf(sum_lanes(levelled));
    float factor = norm > 0 ? (float)NORM / norm : 0.0F;
    for (size_t i = 0; i < GP_BLOCK; i++) /* adding and taking away 1.5 * 2^23 rounds to even */
        v[i] = (int16_t)(target[i] * (factor * gains[i / GP_RUN]) + 0x1.8p23F - 0x1.8p23F);
    return norm;
}

/* Writes the two bit planes and returns <y, q>. */
static int32_t quantize(const int16_t y[GP_BLOCK], uint8_t *packed)
{
    int32_t dot = 0;
    for (size_t byte = 0; byte < GP_BLOCK / 8; byte++) {
        int signs = 0, levels = 0;
        for (size_t bit = 0; bit < 8; bit++) {
            int value = y[8 * byte + bit];
            int high = abs(value) > LEVEL_THRESHOLD;
            signs |= (value < 0) << bit;
            levels |= high << bit;
            dot += abs(value) * (LEVEL_LOW + high * (LEVEL_HIGH - LEVEL_LOW));
        }
        packed[AT_SIGN_PLANE + byte] = (uint8_t)signs;
        packed[AT_LEVEL_PLANE + byte] = (uint8_t)levels;
    }
    return dot;
}

static void add_sample(const gp_blocks *b, size_t first, const float input[GP_BLOCK], gp_energy *energy)
{
    for (size_t i = 0; i < GP_BLOCK; i++)
        if (is_sampled(i)) {
            double x = input[i], difference = x - gp_value_get(b->dtype, b->decoded, first + i);
            energy->sample_size += x * x;
            energy->sample_distance += difference * difference;
        }
}

bool gp_rotated_encode_block(const gp_blocks *b, size_t index, gp_energy *energy)
{
    gp_dtype dtype = b->dtype;
    size_t first = index * GP_BLOCK;
    float input[GP_BLOCK], wanted[GP_BLOCK], target[GP_BLOCK], energies[RUNS];
    bool zero[RUNS];
    for (size_t run = 0; run < RUNS; run++) {
        uint32_t bits = 0;
        for (size_t i = run * GP_RUN; i < (run + 1) * GP_RUN; i++) {
            input[i] = gp_value_get(dtype, b->values, first + i);
            wanted[i] = b->delta ? input[i] - gp_value_get(dtype, b->decoded, first + i)
                                 : input[i] + gp_value_get(dtype, b->residual, first + i);
            bits |= gp_float_bits(input[i]) << 1;
        }
        zero[run] = bits == 0; /* the input decides what is zero; the residual there waits */
        for (size_t i = run * GP_RUN; i < (run + 1) * GP_RUN; i++)
            target[i] = zero[run] ? 0.0F : wanted[i];
    }

    int exponent = 0;
    float total = run_energies(target, energies);
    if (b->mirrored)
        add_sample(b, first, input, energy);
    if (energy_is_safe(total)) {
        energy->input += block_energy(input);
        energy->target += total;
    } else if (normalise(input, target, &exponent, energy)) {
        run_energies(target, energies);
    } else {
        return false;
    }

    uint8_t *packed = b->packed + index * GP_PACKED_BLOCK;
    int16_t v[GP_BLOCK];
    float norm = level_runs(target, energies, zero, v, packed);
    flip_signs(v, b->seed, b->first + index);
    hadamard(v);
    gp_put16(packed + AT_SCALE, scale_to_bits(ldexpf(unbiased_scale(norm, quantize(v, packed)), exponent)));

    decode_block(b, index);
    for (size_t i = 0; i < GP_BLOCK && !b->delta; i++)
        gp_value_put(dtype, b->residual, first + i, wanted[i] - gp_value_get(dtype, b->decoded, first + i));
    return true;
}

static bool encode(const gp_blocks *blocks, gp_energy *energy)
{
    for (size_t i = 0; i < blocks->count; i++)
        if (!gp_rotated_encode_block(blocks, i, energy))
            return false;
    return true;
}

static void decode(const gp_blocks *blocks)
{
    for (size_t i = 0; i < blocks->count; i++)
        decode_block(blocks, i);
    if (blocks->mirrored)
        memcpy(blocks->copy, blocks->decoded, blocks->count * GP_BLOCK * gp_dtype_size(blocks->dtype));
}

static uint64_t hash(const void *data, size_t size, uint64_t seed)
{
    return XXH3_64bits_withSeed(data, size, seed);
}

const gp_kernels gp_kernels_scalar = {"scalar", encode, decode, hash};
