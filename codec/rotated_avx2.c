/* The rotated 2-bit codec in AVX2. It gives the scalar code's bits, when encoding too.
 *
 * A block is a 16 x 16 matrix of 16-bit integers, a row to a register. The transform transposes it once,
 * which leaves value 16 * lane + column in register `column`: the order of the format's bit planes.
 * Packing and unpacking exchange bits 2 and 3 of a column's number. That is never undone, only tracked. */
#include "rotated.h"

#include <immintrin.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

enum {
    ROWS = 16,
    PREFETCH_BLOCKS = 3,
    CACHE_LINE = 64,
};

/* Known when compiling, so that each combination gets its own loop. */
typedef enum encoding {
    PLAIN,
    MIRRORED,
    DELTA,
} encoding;

/* A block between the encoder's two halves. */
typedef struct analysis {
    float wanted[GP_BLOCK] __attribute__((aligned(32)));
    float factors[RUNS] __attribute__((aligned(32))); /* from `wanted` to integers */
    uint32_t gains;
    float norm;
} analysis;

INLINE int column_register(int column)
{
    return (column & 3) | (column & 4) << 1 | (column & 8) >> 1;
}

INLINE __m256 load(gp_dtype dtype, const uint8_t *values, size_t index)
{
    if (dtype == GP_FP16)
        return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i_u *)(values + 2 * index)));
    return *(const __m256_u *)(values + 4 * index);
}

/* Returns the values as they were stored. */
INLINE __m256 store(gp_dtype dtype, uint8_t *values, size_t index, __m256 v)
{
    if (dtype == GP_FP16) {
        v = _mm256_max_ps(_mm256_min_ps(v, _mm256_set1_ps(GP_FP16_MAX)), _mm256_set1_ps(-GP_FP16_MAX));
        __m128i halves = _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT);
        _mm_storeu_si128((__m128i_u *)(values + 2 * index), halves);
        return _mm256_cvtph_ps(halves);
    }
    *(__m256_u *)(values + 4 * index) = v;
    return v;
}

/* Asks for the values some blocks after this row. An address past the end is harmless. The fence keeps the
 * compiler from gathering these into a burst, which would stall on the cache's few miss buffers. */
INLINE void prefetch_row(gp_dtype dtype, const uint8_t *block, int row)
{
    size_t offset = ((size_t)row * 16 + (size_t)PREFETCH_BLOCKS * GP_BLOCK) * gp_dtype_size(dtype);
    if (offset % CACHE_LINE == 0)
        __builtin_prefetch((const void *)((uintptr_t)block + offset)); // NOLINT(performance-no-int-to-ptr)
    __asm__ volatile("" : : : "memory");
}

/* Makes the compiler finish a value here. It would otherwise put off the sums, and spill all their terms. */
#define SETTLE(value) __asm__ volatile("" : "+x"(value))

INLINE void butterfly(__m256i *a, __m256i *b)
{
    __m256i sum = _mm256_add_epi16(*a, *b);
    *b = _mm256_sub_epi16(*a, *b);
    *a = sum;
}

INLINE void hadamard8(__m256i v[8])
{
    UNROLL
    for (int stride = 1; stride < 8; stride *= 2) {
        UNROLL
        for (int i = 0; i < 8; i++)
            if (!(i & stride))
                butterfly(&v[i], &v[i + stride]);
    }
}

/* Transposes the 8 x 8 matrix in each half of the registers. */
INLINE void transpose8(__m256i v[8])
{
    UNROLL
    for (int stage = 0; stage < 3; stage++) {
        __m256i next[8];
        UNROLL
        for (size_t i = 0; i < 4; i++) {
            next[2 * i] = _mm256_unpacklo_epi16(v[i], v[i + 4]);
            next[2 * i + 1] = _mm256_unpackhi_epi16(v[i], v[i + 4]);
        }
        UNROLL
        for (int i = 0; i < 8; i++)
            v[i] = next[i];
    }
}

/* The 256-point transform is this on both halves, and `cross` on each pair of registers i and i + 8, in
 * either order. It leaves the matrix transposed. Callers work on 8 registers at a time, as 16 would all
 * spill. */
INLINE void transform_half(__m256i v[8])
{
    hadamard8(v);
    transpose8(v);
    hadamard8(v);
}

INLINE void cross(__m256i *a, __m256i *b)
{
    butterfly(a, b);
    __m256i low = _mm256_inserti128_si256(*a, _mm256_castsi256_si128(*b), 1);
    *b = _mm256_permute2x128_si256(*a, *b, 0x31);
    *a = low;
    butterfly(a, b);
    SETTLE(*a);
    SETTLE(*b);
}

INLINE __m256i xor_shift(__m256i h, int bits)
{
    return _mm256_xor_si256(h, _mm256_srli_epi32(h, bits));
}

INLINE __m256i sign_words(uint32_t seed, size_t block)
{
    const __m256i order = _mm256_setr_epi32(0, 1, 4, 5, 2, 3, 6, 7);
    __m256i h = _mm256_add_epi32(_mm256_set1_epi32((int)(seed + (uint32_t)block * 8 * SIGN_STEP)),
                                 _mm256_mullo_epi32(order, _mm256_set1_epi32((int)SIGN_STEP)));
    h = _mm256_mullo_epi32(xor_shift(h, 16), _mm256_set1_epi32((int)SIGN_MIX_1));
    h = _mm256_mullo_epi32(xor_shift(h, 13), _mm256_set1_epi32((int)SIGN_MIX_2));
    return xor_shift(h, 16);
}

/* Negates the lanes whose word has this bit set. */
INLINE __m256i negate_by_bit(__m256i v, __m256i words, int bit)
{
    return _mm256_sign_epi16(v, _mm256_or_si256(_mm256_slli_epi16(words, 15 - bit), _mm256_set1_epi16(1)));
}

INLINE __m256i level_of(__m256i is_high)
{
    return _mm256_blendv_epi8(_mm256_set1_epi16(LEVEL_LOW), _mm256_set1_epi16(LEVEL_HIGH), is_high);
}

INLINE __m256i gain_shifts(void)
{
    return _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
}

INLINE __m256 powers_of_two(__m256i exponents)
{
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_add_epi32(exponents, _mm256_set1_epi32(127)), 23));
}

/* Where a block's values go. */
typedef struct targets {
    uint8_t *decoded;
    uint8_t *copy;     /* or NULL */
    uint8_t *residual; /* gets the error, if `wanted` is not NULL */
    const float *wanted;
} targets;

INLINE void store_row(gp_dtype dtype, bool delta, bool copies, __m256i words, __m256 step, int row,
                      targets to)
{
    __m256i extension = _mm256_srai_epi16(words, 15);
    __m256i halves[2] = {_mm256_unpacklo_epi16(words, extension), _mm256_unpackhi_epi16(words, extension)};
    UNROLL
    for (size_t half = 0; half < 2; half++) {
        size_t i = 16 * (size_t)row + 8 * half;
        /* Adding zero changes no rounding. It only turns the -0 of a zero step into +0. */
        __m256 value = _mm256_fmadd_ps(_mm256_cvtepi32_ps(halves[half]), step, _mm256_setzero_ps());
        if (delta)
            value = _mm256_add_ps(value, load(dtype, to.decoded, i));
        if (copies)
            store(dtype, to.copy, i, value);
        value = store(dtype, to.decoded, i, value);
        if (to.wanted) /* wanted - value, in the one form that takes its first operand from memory */
            store(dtype, to.residual, i,
                  _mm256_fmadd_ps(value, _mm256_set1_ps(-1), _mm256_load_ps(to.wanted + i)));
    }
}

/* From levels that have been crossed, to values. */
INLINE void reconstruct(gp_dtype dtype, bool delta, bool copies, __m256i v[ROWS], __m256i signs, float scale,
                        uint32_t gains, targets to)
{
    __m256i gain = _mm256_and_si256(_mm256_srlv_epi32(_mm256_set1_epi32((int)gains), gain_shifts()),
                                    _mm256_set1_epi32(15));
    __m256 zero = _mm256_castsi256_ps(_mm256_cmpeq_epi32(gain, _mm256_set1_epi32(GAIN_ZERO_RUN)));
    __m256 shrink = powers_of_two(_mm256_sub_epi32(_mm256_setzero_si256(), gain));
    int zero_runs = _mm256_movemask_ps(zero);
    float steps[RUNS];
    _mm256_storeu_ps(steps, _mm256_andnot_ps(zero, _mm256_mul_ps(_mm256_set1_ps(scale), shrink)));
    __asm__("" : "+m"(steps)); /* broadcasts from memory need no shuffle unit */

    UNROLL
    for (int row = 0; row < ROWS; row++) {
        if (row % 8 == 0)
            transform_half(v + row);
        prefetch_row(dtype, to.wanted ? to.residual : to.decoded, row);
        store_row(dtype, delta, copies, negate_by_bit(v[row], signs, row),
                  _mm256_broadcast_ss(&steps[row / 2]), row, to);
    }
    for (size_t size = GP_RUN * gp_dtype_size(dtype); delta && zero_runs; zero_runs &= zero_runs - 1) {
        size_t at = (size_t)__builtin_ctz((unsigned)zero_runs) * size;
        memset(to.decoded + at, 0, size);
        if (copies)
            memset(to.copy + at, 0, size);
    }
}

INLINE __m256 lane_energies(const __m256 v[4])
{
    return _mm256_add_ps(_mm256_add_ps(_mm256_mul_ps(v[0], v[0]), _mm256_mul_ps(v[1], v[1])),
                         _mm256_add_ps(_mm256_mul_ps(v[2], v[2]), _mm256_mul_ps(v[3], v[3])));
}

/* Fused, so it may round unlike the scalar code: only for sums that steer, and reach no packed bit. */
INLINE __m256 add_squares(__m256 sums, const __m256 v[4])
{
    __m256 first = _mm256_fmadd_ps(v[1], v[1], _mm256_mul_ps(v[0], v[0]));
    return _mm256_add_ps(first, _mm256_fmadd_ps(v[3], v[3], _mm256_fmadd_ps(v[2], v[2], sums)));
}

INLINE __m256 combine(__m256 a, __m256 b, bool bitwise)
{
    return bitwise ? _mm256_or_ps(a, b) : _mm256_add_ps(a, b);
}

INLINE __m256 combine_pairs(__m256 a, __m256 b, bool bitwise)
{
    return combine(_mm256_shuffle_ps(a, b, 0x88), _mm256_shuffle_ps(a, b, 0xDD), bitwise);
}

/* From runs combined in pairs: lane i of the result is the sum, or the bitwise or, of run i's lanes. */
INLINE __m256 reduce_each(const __m256 pairs[RUNS / 2], bool bitwise)
{
    __m256 a = combine_pairs(pairs[0], pairs[1], bitwise), b = combine_pairs(pairs[2], pairs[3], bitwise);
    return combine(_mm256_permute2f128_ps(a, b, 0x21), _mm256_blend_ps(a, b, 0xF0), bitwise);
}

INLINE float sum_lanes(__m256 v)
{
    v = _mm256_add_ps(v, _mm256_permute_ps(v, 0xB1));
    v = _mm256_add_ps(v, _mm256_permute_ps(v, 0x4E));
    return _mm_cvtss_f32(_mm_add_ss(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1)));
}

INLINE int32_t sum_integers(__m256i v)
{
    __m128i s = _mm_add_epi32(_mm256_castsi256_si128(v), _mm256_extracti128_si256(v, 1));
    s = _mm_add_epi32(s, _mm_shuffle_epi32(s, 0x4E));
    return _mm_cvtsi128_si32(_mm_add_epi32(s, _mm_shuffle_epi32(s, 0xB1)));
}

INLINE __m256i broadcast_largest(__m256i v)
{
    v = _mm256_max_epi32(v, _mm256_shuffle_epi32(v, 0xB1));
    v = _mm256_max_epi32(v, _mm256_shuffle_epi32(v, 0x4E));
    return _mm256_max_epi32(v, _mm256_permute2x128_si256(v, v, 1));
}

/* Whether nothing is left to send outside the zero runs, as with weights that did not move. */
static bool nothing_wanted(const float wanted[GP_BLOCK], int zero_runs)
{
    __m256 bits = _mm256_setzero_ps();
    for (size_t run = 0; run < RUNS; run++)
        for (size_t i = 0; i < GP_RUN && !(zero_runs >> run & 1); i += 8)
            bits = _mm256_or_ps(bits, _mm256_load_ps(wanted + run * GP_RUN + i));
    return _mm256_testz_si256(_mm256_castps_si256(bits), _mm256_set1_epi32(INT32_MAX));
}

/* False if the block needs the scalar code. */
INLINE bool analyse(gp_dtype dtype, encoding mode, const uint8_t *values, const uint8_t *residual,
                    const uint8_t *mirror, analysis *out, gp_energy *energy)
{
    __m256 lanes[RUNS], bits[RUNS], inputs = _mm256_setzero_ps(), sizes = inputs, distances = inputs;
    UNROLL
    for (size_t run = 0; run < RUNS; run++) {
        __m256 x[4], wanted[4];
        UNROLL
        for (size_t k = 0; k < 4; k++) {
            size_t i = run * GP_RUN + 8 * k;
            x[k] = load(dtype, values, i);
            wanted[k] = mode == DELTA ? _mm256_sub_ps(x[k], load(dtype, mirror, i))
                                      : _mm256_add_ps(x[k], load(dtype, residual, i));
            _mm256_store_ps(out->wanted + i, wanted[k]);
            if (mode != PLAIN && is_sampled(i)) {
                __m256 difference = mode == DELTA ? wanted[k] : _mm256_sub_ps(x[k], load(dtype, mirror, i));
                sizes = _mm256_fmadd_ps(x[k], x[k], sizes);
                distances = _mm256_fmadd_ps(difference, difference, distances);
                SETTLE(sizes);
                SETTLE(distances);
            }
        }
        bits[run] = _mm256_or_ps(_mm256_or_ps(x[0], x[1]), _mm256_or_ps(x[2], x[3]));
        lanes[run] = lane_energies(wanted);
        if (mode != DELTA) {
            inputs = add_squares(inputs, x);
            SETTLE(inputs);
        }
        if (run % 2) {
            bits[run / 2] = combine_pairs(bits[run - 1], bits[run], true);
            lanes[run / 2] = combine_pairs(lanes[run - 1], lanes[run], false);
            SETTLE(bits[run / 2]);
            SETTLE(lanes[run / 2]);
        } else {
            SETTLE(bits[run]);
            SETTLE(lanes[run]);
        }
    }
    __m256i zero = _mm256_cmpeq_epi32(_mm256_slli_epi32(_mm256_castps_si256(reduce_each(bits, true)), 1),
                                      _mm256_setzero_si256());
    __m256 energies = _mm256_andnot_ps(_mm256_castsi256_ps(zero), reduce_each(lanes, false));
    float total = sum_lanes(energies), input = sum_lanes(mode == DELTA ? sizes : inputs);
    int zero_runs = _mm256_movemask_ps(_mm256_castsi256_ps(zero));
    if (!energy_is_safe(total) && zero_runs != 0xFF &&
        !(energy_is_safe(input) && nothing_wanted(out->wanted, zero_runs)))
        return false;
    energy->input += input;
    energy->target += total;
    if (mode != PLAIN) {
        energy->sample_size += sum_lanes(sizes);
        energy->sample_distance += sum_lanes(distances);
    }

    __m256i logs = _mm256_castps_si256(energies);
    __m256i gain =
        _mm256_add_epi32(_mm256_sub_epi32(broadcast_largest(logs), logs), _mm256_set1_epi32(1 << 23));
    gain = _mm256_min_epi32(_mm256_srli_epi32(gain, 24), _mm256_set1_epi32(GAIN_LIMIT));
    __m256 gains = powers_of_two(gain);
    gain = _mm256_or_si256(gain, _mm256_and_si256(zero, _mm256_set1_epi32(GAIN_ZERO_RUN)));
    out->gains = (uint32_t)sum_integers(_mm256_sllv_epi32(gain, gain_shifts()));
    out->norm = sqrtf(sum_lanes(_mm256_mul_ps(energies, _mm256_mul_ps(gains, gains))));
    __m256 factor = _mm256_set1_ps(out->norm > 0 ? (float)NORM / out->norm : 0.0F);
    _mm256_store_ps(out->factors, _mm256_andnot_ps(_mm256_castsi256_ps(zero), _mm256_mul_ps(factor, gains)));
    return true;
}

typedef struct quantized {
    __m256i sign_plane, level_plane, dot;
} quantized;

/* Takes the columns in order. An average with all ones or all zeros shifts that bit in from the top. */
INLINE void quantize(__m256i *y, quantized *out)
{
    __m256i negative = _mm256_srai_epi16(*y, 15), size = _mm256_abs_epi16(*y);
    __m256i high = _mm256_cmpgt_epi16(size, _mm256_set1_epi16(LEVEL_THRESHOLD)), level = level_of(high);
    out->sign_plane = _mm256_avg_epu16(out->sign_plane, negative);
    out->level_plane = _mm256_avg_epu16(out->level_plane, high);
    out->dot = _mm256_add_epi32(out->dot, _mm256_madd_epi16(size, level));
    *y = _mm256_sub_epi16(_mm256_xor_si256(level, negative), negative);
    SETTLE(*y);
    SETTLE(out->dot);
    SETTLE(out->sign_plane);
    SETTLE(out->level_plane);
}

INLINE void pack(gp_dtype dtype, encoding mode, const analysis *in, const uint8_t *values, __m256i signs,
                 uint8_t *packed, uint8_t *decoded, uint8_t *residual)
{
    __m256i v[ROWS];
    UNROLL
    for (int row = 0; row < ROWS; row++) {
        prefetch_row(dtype, values, row);
        const float *wanted = in->wanted + 16 * (size_t)row;
        __m256 factor = _mm256_broadcast_ss(&in->factors[row / 2]);
        __m256i low = _mm256_cvtps_epi32(_mm256_mul_ps(_mm256_load_ps(wanted), factor));
        __m256i high = _mm256_cvtps_epi32(_mm256_mul_ps(_mm256_load_ps(wanted + 8), factor));
        v[row] = negate_by_bit(_mm256_packs_epi32(low, high), signs, row);
        SETTLE(v[row]);
        if (row % 8 == 7) {
            transform_half(v + row - 7);
            UNROLL
            for (int i = row - 7; i <= row; i++)
                SETTLE(v[i]);
        }
    }

    quantized q = {0};
    UNROLL
    for (int column = 0; column < ROWS; column++) {
        int at = column_register(column);
        if (mode == MIRRORED)
            prefetch_row(dtype, decoded, column);
        if (at < 8)
            cross(&v[at], &v[at + 8]);
        quantize(&v[at], &q);
        if (at >= 8)
            cross(&v[at - 8], &v[at]);
    }
    uint16_t scale = scale_to_bits(unbiased_scale(in->norm, sum_integers(q.dot)));
    gp_put16(packed + AT_SCALE, scale);
    gp_put32(packed + AT_GAINS, in->gains);
    _mm256_storeu_si256((__m256i_u *)(packed + AT_SIGN_PLANE), q.sign_plane);
    _mm256_storeu_si256((__m256i_u *)(packed + AT_LEVEL_PLANE), q.level_plane);
    SETTLE(signs); /* its masks are cheaper to make again than to keep */
    reconstruct(dtype, mode == DELTA, false, v, signs, scale_from_bits(scale), in->gains,
                (targets){decoded, NULL, residual, mode == DELTA ? NULL : in->wanted});
}

INLINE bool encode_as(gp_dtype dtype, encoding mode, const gp_blocks *b, gp_energy *energy)
{
    const size_t stride = GP_BLOCK * gp_dtype_size(dtype);
    uint8_t *state = mode == DELTA ? b->decoded : b->residual;
    /* Each block is analysed one turn before it is packed, which hides the wait for its root and quotient. */
    analysis analyses[2];
    bool pending = false;
    for (size_t i = 0; i <= b->count; i++) {
        bool analysed = i < b->count && analyse(dtype, mode, b->values + i * stride, state + i * stride,
                                                b->decoded + i * stride, &analyses[i % 2], energy);
        if (i < b->count && !analysed && !gp_rotated_encode_block(b, i, energy))
            return false;
        if (pending) {
            size_t last = i - 1;
            pack(dtype, mode, &analyses[last % 2], b->values + last * stride,
                 sign_words(b->seed, b->first + last), b->packed + last * GP_PACKED_BLOCK,
                 b->decoded + last * stride, state + last * stride);
        }
        pending = analysed;
    }
    return true;
}

INLINE void decode_as(gp_dtype dtype, encoding mode, const gp_blocks *b)
{
    for (size_t i = 0; i < b->count; i++) {
        const uint8_t *packed = b->packed + i * GP_PACKED_BLOCK;
        size_t offset = i * GP_BLOCK * gp_dtype_size(dtype);
        targets to = {.decoded = b->decoded + offset, .copy = mode == PLAIN ? NULL : b->copy + offset};
        __m256i sign_plane = _mm256_loadu_si256((const __m256i_u *)(packed + AT_SIGN_PLANE));
        __m256i level_plane = _mm256_loadu_si256((const __m256i_u *)(packed + AT_LEVEL_PLANE));
        __m256i v[ROWS];
        UNROLL
        for (int column = 0; column < ROWS; column++) {
            int at = column_register(column);
            if (mode != PLAIN)
                prefetch_row(dtype, to.copy, column);
            __m256i high = _mm256_srai_epi16(_mm256_slli_epi16(level_plane, 15 - column), 15);
            v[at] = negate_by_bit(level_of(high), sign_plane, column);
            if (at >= 8)
                cross(&v[at - 8], &v[at]);
        }
        reconstruct(dtype, mode == DELTA, mode != PLAIN, v, sign_words(b->seed, b->first + i),
                    scale_from_bits(gp_get16(packed + AT_SCALE)), gp_get32(packed + AT_GAINS), to);
    }
}

INLINE bool encode_type(gp_dtype dtype, const gp_blocks *b, gp_energy *energy)
{
    if (b->delta)
        return encode_as(dtype, DELTA, b, energy);
    return b->mirrored ? encode_as(dtype, MIRRORED, b, energy) : encode_as(dtype, PLAIN, b, energy);
}

static bool encode(const gp_blocks *b, gp_energy *energy)
{
    return b->dtype == GP_FP16 ? encode_type(GP_FP16, b, energy) : encode_type(GP_FP32, b, energy);
}

INLINE void decode_type(gp_dtype dtype, const gp_blocks *b)
{
    if (b->delta)
        decode_as(dtype, DELTA, b);
    else if (b->mirrored)
        decode_as(dtype, MIRRORED, b);
    else
        decode_as(dtype, PLAIN, b);
}

static void decode(const gp_blocks *b)
{
    if (b->dtype == GP_FP16)
        decode_type(GP_FP16, b);
    else
        decode_type(GP_FP32, b);
}

static uint64_t hash(const void *data, size_t size, uint64_t seed)
{
    return XXH3_64bits_withSeed(data, size, seed);
}

const gp_kernels gp_kernels_avx2 = {"avx2", encode, decode, hash};
