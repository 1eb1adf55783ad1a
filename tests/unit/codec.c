#include "codec/cpu.h"
#include "codec/hash.h"
#include "codec/lossless.h"
#include "support.h"

#include <float.h>

enum {
    N = 4096,
    ROOM = GP_CHUNK * 4 + 64,
};

static const gp_dtype dtypes[] = {GP_FP32, GP_FP16};
static gp_budget budget = {.limit = SIZE_MAX};

/* An encoder and the decoder that follows it. */
typedef struct coder {
    gp_engine *engine;
    gp_dtype dtype;
    uint32_t count;
    bool mirrored, delta;
    gp_state residual, mirror, far_mirror;
    uint8_t packed[GP_CHUNK / GP_BLOCK * GP_PACKED_BLOCK + GP_PACKED_HEADER];
    uint8_t output[ROOM];
} coder;

static coder *open_coder(const gp_kernels *kernels, gp_dtype dtype, size_t count, bool mirrored)
{
    coder *c = calloc(1, sizeof *c);
    c->engine = gp_cpu_engine_new(kernels, &budget);
    c->dtype = dtype;
    c->count = (uint32_t)count;
    c->mirrored = mirrored;
    c->residual.size = c->mirror.size = c->far_mirror.size = (uint32_t)(count * gp_dtype_size(dtype));
    return c;
}

static void close_coder(coder *c)
{
    c->engine->release(c->engine, &c->residual);
    c->engine->release(c->engine, &c->mirror);
    c->engine->release(c->engine, &c->far_mirror);
    c->engine->destroy(c->engine);
    free(c);
}

static void store(coder *c, const void *values)
{
    gp_task task = {
        .op = GP_STORE, .dtype = c->dtype, .count = c->count, .values = values, .mirror = &c->mirror};
    gp_task tasks[] = {task, task};
    tasks[1].mirror = &c->far_mirror;
    c->engine->run(c->engine, tasks, 2);
}

static gp_reason round_trip(coder *c, const void *values, uint32_t seed)
{
    gp_task task = {.op = GP_ENCODE,
                    .dtype = c->dtype,
                    .count = c->count,
                    .seed = seed,
                    .values = values,
                    .packed = c->packed,
                    .residual = &c->residual,
                    .mirror = c->mirrored ? &c->mirror : NULL};
    c->engine->run(c->engine, &task, 1);
    if (task.refusal)
        return task.refusal;
    if (c->mirrored)
        assert_int_equal(task.input_digest, gp_digest(c->dtype, values, c->count));
    uint64_t promised = task.digest;
    c->delta = task.delta;
    task = (gp_task){.op = GP_DECODE,
                     .dtype = c->dtype,
                     .count = c->count,
                     .delta = c->delta,
                     .output = c->output,
                     .packed = c->packed,
                     .mirror = c->mirrored ? &c->far_mirror : NULL};
    c->engine->run(c->engine, &task, 1);
    assert_int_equal(task.digest, promised);
    assert_int_equal(gp_digest(c->dtype, c->output, c->count), promised);
    return GP_MAY_PACK;
}

static const gp_kernels *avx2_or_skip(void)
{
    if (!gp_kernels_find("avx2")) {
        print_message("SKIPPED: this CPU has no AVX2\n");
        skip();
    }
    return gp_kernels_find("avx2");
}

/* Any bytes are a valid packing, so this reaches every scale and gain. The filler shows a stray write. */
static void compare_decoders(coder *coders[2], size_t count, size_t alignment, bool delta)
{
    static uint8_t packed[ROOM], start[ROOM];
    size_t size = count * gp_dtype_size(coders[0]->dtype);
    random_fill(packed + alignment, gp_packed_size(count));
    random_values(coders[0]->dtype, start, count, 100);
    for (int i = 0; i < 2; i++) {
        coder *c = coders[i];
        c->count = (uint32_t)count;
        store(c, start);
        memset(c->output, 0xA5, size + 64);
        gp_task task = {.op = GP_DECODE,
                        .dtype = c->dtype,
                        .count = c->count,
                        .delta = delta,
                        .output = c->output + alignment,
                        .packed = packed + alignment,
                        .mirror = delta ? &c->mirror : NULL};
        c->engine->run(c->engine, &task, 1);
    }
    if (memcmp(coders[0]->output, coders[1]->output, size + 64) != 0)
        fail_msg("they differ at length %zu, alignment %zu", count, alignment);
    assert_int_equal(coders[1]->output[alignment + size], 0xA5);
}

TEST(avx2_decodes_to_the_scalar_bits_at_every_length_and_alignment)
{
    const gp_kernels *avx2 = avx2_or_skip();
    for (size_t type = 0; type < COUNT(dtypes); type++) {
        coder *coders[] = {open_coder(gp_kernels_at(0), dtypes[type], GP_CHUNK, true),
                           open_coder(avx2, dtypes[type], GP_CHUNK, true)};
        for (size_t count = 1; count <= 2 * GP_BLOCK + 1; count++)
            for (size_t alignment = 0; alignment < 32; alignment++)
                compare_decoders(coders, count, alignment, random_below(2));
        for (size_t count = GP_CHUNK; count > GP_BLOCK; count -= count / 16 + 1)
            compare_decoders(coders, count, count % 32, random_below(2));
        close_coder(coders[0]);
        close_coder(coders[1]);
    }
}

/* Runs of every size from zero up, with outliers. */
static void awkward_values(gp_dtype dtype, uint8_t *values, size_t count, float scale)
{
    for (size_t at = 0; at < count; at += GP_RUN) {
        float size = random_below(5) ? ldexpf(scale, -(int)random_below(20)) : 0;
        random_values(dtype, values + at * gp_dtype_size(dtype), gp_min(GP_RUN, count - at), size);
    }
    gp_value_put(dtype, values, random_below(count), 30 * scale);
}

TEST(avx2_encodes_to_the_scalar_bits)
{
    static uint8_t buffer[ROOM];
    const gp_kernels *avx2 = avx2_or_skip();
    size_t deltas = 0;
    for (size_t count = 1; count <= (size_t)5 * GP_BLOCK; count++) {
        gp_dtype dtype = dtypes[random_below(2)];
        bool mirrored = random_below(2);
        coder *a = open_coder(gp_kernels_at(0), dtype, count, mirrored),
              *b = open_coder(avx2, dtype, count, mirrored);
        float scale = dtype == GP_FP16 ? 10 : ldexpf(1, (int)random_below(230) - 140);
        uint8_t *values = buffer + random_below(32);
        for (uint32_t step = 0; step < 4; step++) {
            if (step != 1)
                awkward_values(dtype, values, count, scale);
            gp_reason refusal = round_trip(a, values, step);
            assert_int_equal(round_trip(b, values, step), refusal);
            if (refusal)
                break;
            assert_memory_equal(a->packed, b->packed, gp_packed_size(count));
            deltas += a->delta;
            if (step == 0) {
                store(a, a->output);
                store(b, b->output);
            }
        }
        close_coder(a);
        close_coder(b);
    }
    assert_in_range(deltas, 300, SIZE_MAX);
}

/* The rest run on each set of kernels. */
#define KERNEL_TEST(name)                             \
    static void name##_on(const gp_kernels *kernels); \
    TEST(name)                                        \
    {                                                 \
        for (size_t i = 0; gp_kernels_at(i); i++)     \
            name##_on(gp_kernels_at(i));              \
    }                                                 \
    static void name##_on(const gp_kernels *kernels)

/* The Gaussian's best 2-bit error is 0.1175, and an unbiased scale makes it 0.133. Where runs differ only by
 * chance, their gains add a little. */
KERNEL_TEST(the_error_is_that_of_two_bits_at_any_scale)
{
    float values[N];
    double mean = 0;
    for (int exponent = -115; exponent <= 105; exponent += 5) {
        coder *c = open_coder(kernels, GP_FP32, N, false);
        random_values(GP_FP32, values, N, ldexpf(1, exponent));
        assert_int_equal(round_trip(c, values, 7), GP_MAY_PACK);
        assert_between(squared_error(GP_FP32, c->output, values, N), 0.1, 0.17);
        mean += squared_error(GP_FP32, c->output, values, N) / 45;
        close_coder(c);
    }
    assert_between(mean, 0.133, 0.143);
}

KERNEL_TEST(decoding_is_unbiased)
{
    float values[N], mean[N] = {0};
    awkward_values(GP_FP32, (uint8_t *)values, N, 1);
    coder *c = open_coder(kernels, GP_FP32, N, false);
    for (int round = 0; round < 400; round++) {
        c->residual.dropped = true;
        round_trip(c, values, random_bits());
        for (size_t i = 0; i < N; i++)
            mean[i] += gp_value_get(GP_FP32, c->output, i) / 400;
    }
    assert_between(squared_error(GP_FP32, mean, values, N), 0, 0.002);
    close_coder(c);
}

KERNEL_TEST(what_one_step_loses_is_sent_later)
{
    float values[N], sent[N] = {0}, received[N] = {0};
    coder *c = open_coder(kernels, GP_FP32, N, false);
    for (uint32_t step = 0; step < 200; step++) {
        random_values(GP_FP32, values, N, 1);
        round_trip(c, values, random_bits());
        for (size_t i = 0; i < N; i++) {
            sent[i] += values[i];
            received[i] += gp_value_get(GP_FP32, c->output, i);
        }
    }
    assert_between(squared_error(GP_FP32, received, sent, N), 0, 0.2 / 200);
    close_coder(c);
}

KERNEL_TEST(runs_of_zeros_arrive_as_zeros)
{
    static const float zeros[GP_RUN];
    float values[N];
    for (int mirrored = 0; mirrored < 2; mirrored++) {
        coder *c = open_coder(kernels, GP_FP32, N, mirrored);
        random_values(GP_FP32, values, N, 1);
        round_trip(c, values, 1);
        store(c, values);
        memset(&values[96], 0, sizeof zeros);
        assert_int_equal(round_trip(c, values, 2), GP_MAY_PACK);
        assert_int_equal(c->delta, mirrored);
        assert_memory_equal(c->output + 96 * sizeof(float), zeros, sizeof zeros);
        close_coder(c);
    }
}

KERNEL_TEST(finite_input_never_decodes_to_infinity)
{
    float values[N];
    for (size_t type = 0; type < COUNT(dtypes); type++)
        for (int halvings = 0; halvings < 24; halvings++) {
            gp_dtype dtype = dtypes[type];
            float peak = ldexpf(dtype == GP_FP16 ? GP_FP16_MAX : FLT_MAX, -halvings);
            coder *c = open_coder(kernels, dtype, N, halvings % 2);
            for (uint32_t step = 0; step < 4; step++) {
                for (size_t i = 0; i < N; i++)
                    gp_value_put(dtype, values, i, random_below(2) ? peak : -peak);
                gp_reason refusal = round_trip(c, values, step);
                if (dtype == GP_FP16 || halvings >= 20)
                    assert_int_equal(refusal, GP_MAY_PACK);
                if (refusal)
                    store(c, values);
                for (size_t i = 0; i < N; i++)
                    assert_true(isfinite(gp_value_get(dtype, c->output, i)));
            }
            close_coder(c);
        }
}

KERNEL_TEST(nan_and_infinity_are_refused_and_leave_no_trace)
{
    float values[N];
    for (int round = 0; round < 40; round++) {
        size_t count = N - random_below(GP_BLOCK);
        coder *c = open_coder(kernels, GP_FP32, count, round % 2);
        random_values(GP_FP32, values, count, 1);
        round_trip(c, values, 1);
        values[round < 4 ? count - 1 : random_below(count)] = round % 4 < 2 ? NAN : -INFINITY;
        assert_int_equal(round_trip(c, values, 2), GP_EXACT_NOT_FINITE);
        random_values(GP_FP32, values, count, 1);
        store(c, values);
        random_values(GP_FP32, values, count, 1);
        assert_int_equal(round_trip(c, values, 3), GP_MAY_PACK);
        assert_between(squared_error(GP_FP32, c->output, values, count), 0, 0.17);
        close_coder(c);
    }
}

KERNEL_TEST(a_residual_that_dwarfs_its_input_is_dropped)
{
    float values[N];
    coder *c = open_coder(kernels, GP_FP32, N, false);
    random_values(GP_FP32, values, N, 65536);
    round_trip(c, values, 1);
    random_values(GP_FP32, values, N, 1);
    round_trip(c, values, 2);
    assert_between(squared_error(GP_FP32, c->output, values, N), 0, 0.17);
    close_coder(c);
}

KERNEL_TEST(weights_are_tracked_without_drift_at_any_scale)
{
    float weights[N];
    for (int exponent = -100; exponent <= 100; exponent += 50) {
        coder *c = open_coder(kernels, GP_FP32, N, true);
        random_values(GP_FP32, weights, N, ldexpf(1, exponent));
        store(c, weights);
        for (uint32_t step = 0; step < 100; step++) {
            /* At times one block moves far while the others stand still. */
            for (size_t i = 0; i < (step == 0 ? GP_BLOCK : N); i++)
                weights[i] += ldexpf(random_normal(), step == 0 ? exponent + 1 : exponent - 10);
            assert_int_equal(round_trip(c, weights, random_bits()), GP_MAY_PACK);
            assert_true(c->delta);
        }
        assert_between(squared_error(GP_FP32, c->output, weights, N), 0, 0.25 * 0x1p-20); /* half a step */
        close_coder(c);
    }
}

KERNEL_TEST(weights_are_never_packed_whole_after_gradients)
{
    float values[N];
    coder *c = open_coder(kernels, GP_FP32, N, true);
    for (uint32_t step = 0; step < 3; step++) {
        random_values(GP_FP32, values, N, 1);
        assert_int_equal(round_trip(c, values, step), GP_MAY_PACK);
        assert_false(c->delta);
    }
    assert_int_equal(round_trip(c, values, 3), GP_EXACT_STEADY);
    close_coder(c);
}

TEST(halves_convert_both_ways)
{
    for (uint32_t half = 0; half <= UINT16_MAX; half++)
        if ((half & 0x7C00) != 0x7C00)
            assert_int_equal(gp_float_to_half(gp_half_to_float((uint16_t)half)), half);
    assert_int_equal(gp_float_to_half(1.0F + 0x1p-11F), 0x3C00); /* ties go to even */
    assert_int_equal(gp_float_to_half(1.0F + 0x3p-11F), 0x3C02);
    assert_int_equal(gp_float_to_half(-1e9F), 0xFBFF);
}

TEST(lz4_is_kept_only_where_it_shrinks)
{
    uint8_t data[N] = {0}, packed[N], back[N];
    size_t size = gp_lz4_pack(data, N, packed);
    assert_in_range(size, 1, 64);
    assert_true(gp_lz4_unpack(packed, size, back, N));
    assert_memory_equal(back, data, N);
    assert_false(gp_lz4_unpack(packed, size, back, N - 1));
    random_fill(data, N);
    assert_int_equal(gp_lz4_pack(data, N, packed), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(avx2_decodes_to_the_scalar_bits_at_every_length_and_alignment),
        cmocka_unit_test(avx2_encodes_to_the_scalar_bits),
        cmocka_unit_test(the_error_is_that_of_two_bits_at_any_scale),
        cmocka_unit_test(decoding_is_unbiased),
        cmocka_unit_test(what_one_step_loses_is_sent_later),
        cmocka_unit_test(runs_of_zeros_arrive_as_zeros),
        cmocka_unit_test(finite_input_never_decodes_to_infinity),
        cmocka_unit_test(nan_and_infinity_are_refused_and_leave_no_trace),
        cmocka_unit_test(a_residual_that_dwarfs_its_input_is_dropped),
        cmocka_unit_test(weights_are_tracked_without_drift_at_any_scale),
        cmocka_unit_test(weights_are_never_packed_whole_after_gradients),
        cmocka_unit_test(halves_convert_both_ways),
        cmocka_unit_test(lz4_is_kept_only_where_it_shrinks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
