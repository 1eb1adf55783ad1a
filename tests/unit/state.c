/* Pull slots, and the rules for what stays exact. */
#include "codec/cpu.h"
#include "state/packer.h"
#include "state/unpacker.h"
#include "support.h"

enum {
    N = 5000,
    LINKS = 3,
};

static gp_budget budget, far_budget = {.limit = SIZE_MAX};
static gp_key_ranges exact_keys;
static gp_store store = {.budget = &budget, .exact_keys = &exact_keys}, far_store = {.budget = &far_budget};
static float x[N];
static gp_mark mark;

static struct link {
    gp_packer packer;
    gp_unpacker unpacker;
    float got[N];
    gp_reason reason;
} links[LINKS];

static int set_up(void **unused)
{
    (void)unused;
    budget.limit = SIZE_MAX;
    exact_keys.count = 0;
    store.engine = gp_cpu_engine_new(gp_kernels_find("auto"), &budget);
    far_store.engine = gp_cpu_engine_new(gp_kernels_at(0), &far_budget);
    for (size_t i = 0; i < LINKS; i++)
        links[i] = (struct link){.packer = {.store = &store, .mirror_limit = UINT64_MAX},
                                 .unpacker = {.store = &far_store, .mirror_limit = UINT64_MAX}};
    mark = (gp_mark){.key = 7,
                     .dtype = GP_FP32,
                     .role = GP_PULL,
                     .total = N,
                     .count = N,
                     .shared = true,
                     .readers = LINKS};
    random_values(GP_FP32, x, N, 1);
    return 0;
}

static int tear_down(void **unused)
{
    (void)unused;
    for (size_t i = 0; i < LINKS; i++) {
        gp_packer_clear(&links[i].packer);
        gp_unpacker_clear(&links[i].unpacker);
    }
    store.engine->destroy(store.engine);
    far_store.engine->destroy(far_store.engine);
    return budget.used || far_budget.used || store.shared ? -1 : 0;
}

static gp_method transfer(size_t number)
{
    struct link *link = &links[number];
    uint8_t packed[N], *values = memcpy(link->got, x, sizeof x);
    gp_tensor *tensor = gp_packer_find(&link->packer, &mark, &link->reason);
    if (!tensor)
        return GP_LITERAL;
    gp_pack_plan plan = gp_packer_plan(tensor, 0, (uint32_t)mark.count);
    gp_packed out = gp_pack(&plan, values, packed);
    link->reason = out.reason;
    if (out.chunk.method == GP_LITERAL)
        return GP_LITERAL;
    if (out.chunk.method != GP_EXACT)
        memset(values, 0, sizeof x);
    gp_state *mirror;
    assert_null(gp_unpacker_find(&link->unpacker, &out.chunk, &mirror));
    assert_null(gp_unpack(&link->unpacker, &out.chunk, mirror, packed, values));
    return out.chunk.method;
}

static void next_gradient(void)
{
    random_values(GP_FP32, x, N, 1);
}

static void next_weights(void)
{
    for (size_t i = 0; i < N; i++)
        x[i] += 0.01F * random_normal();
}

static void expect_exact(size_t link, gp_reason reason)
{
    transfer(link);
    assert_int_equal(links[link].reason, reason);
    assert_memory_equal(links[link].got, x, sizeof x);
}

static void warm_up(void (*next)(void), size_t link_count)
{
    for (int step = 0; step < GP_EXACT_FIRST; step++) {
        for (size_t i = 0; i < link_count; i++) {
            transfer(i);
            assert_memory_equal(links[i].got, x, sizeof x);
        }
        next();
    }
}

static void as_push(void)
{
    mark.role = GP_PUSH;
    mark.shared = false;
}

TEST(all_links_get_the_same_gradients_however_they_pull)
{
    links[1].packer.same_node = true;
    links[2].packer.mirror_limit = 0;
    warm_up(next_gradient, LINKS);
    for (int step = 0; step < 20; step++, next_gradient()) {
        transfer(1 + (size_t)step % 2);
        assert_int_equal(transfer(0), GP_DIRECT);
        assert_int_equal(transfer(0), GP_SAME);
        transfer(2 - (size_t)step % 2);
        assert_memory_equal(links[0].got, links[1].got, sizeof x);
        assert_memory_equal(links[0].got, links[2].got, sizeof x);
        assert_between(squared_error(GP_FP32, links[0].got, x, N), 0.1, 0.4); /* 0.31: two steps' errors */
    }
}

TEST(weights_travel_as_differences_from_one_shared_mirror)
{
    warm_up(next_weights, LINKS);
    for (int step = 0; step < 20; step++, next_weights())
        for (size_t i = 0; i < LINKS; i++) {
            assert_int_equal(transfer(i), GP_DELTA);
            assert_between(squared_error(GP_FP32, links[i].got, x, N), 0, 0.25e-4);
        }
    assert_in_range(budget.used, sizeof x, sizeof x * 5 / 4);
}

TEST(a_change_of_one_value_is_a_new_version)
{
    warm_up(next_weights, LINKS);
    for (int step = 0; step < 20; step++) {
        x[random_below(N)] += 0.5F;
        assert_int_equal(transfer(0), GP_DELTA);
    }
}

TEST(links_that_skip_versions_get_slots_of_their_own)
{
    warm_up(next_weights, LINKS);
    for (size_t step = 0; step < 60; step++, next_weights()) {
        gp_method method = transfer(step % LINKS);
        assert_true(step < (size_t)3 * LINKS || method == GP_DELTA);
        assert_between(squared_error(GP_FP32, links[step % LINKS].got, x, N), 0, 1e-4);
    }
}

TEST(pulls_stay_exact_while_a_worker_is_missing)
{
    links[2].packer.lossless = true;
    warm_up(next_gradient, LINKS);
    expect_exact(0, GP_EXACT_MISSING_WORKER);
    expect_exact(2, GP_EXACT_LOSSLESS);
}

TEST(pulls_stay_exact_if_the_number_of_workers_is_unknown)
{
    mark.readers = 0;
    warm_up(next_gradient, LINKS);
    expect_exact(0, GP_EXACT_MISSING_WORKER);
}

TEST(pulls_stay_exact_if_no_worker_is_on_another_node)
{
    mark.readers = 1;
    links[0].packer.same_node = true;
    warm_up(next_gradient, 1);
    expect_exact(0, GP_EXACT_SAME_NODE);
}

TEST(two_servers_never_share_a_slot)
{
    mark.readers = 1;
    links[1].packer.process = 2;
    warm_up(next_gradient, 1);
    assert_int_equal(transfer(0), GP_DIRECT);
    expect_exact(1, GP_EXACT_FIRST_STEPS);
}

static void check_value_rules(void)
{
    mark.readers = 1;
    warm_up(next_gradient, 1);
    assert_int_equal(transfer(0), GP_DIRECT);
    next_gradient();
    x[N - 1] = NAN;
    expect_exact(0, GP_EXACT_NOT_FINITE);
    for (size_t i = 0; i < N; i++)
        x[i] = roundf(1000 * random_normal());
    expect_exact(0, GP_EXACT_WHOLE_NUMBERS);
    for (size_t i = 0; i < N; i++)
        x[i] = fabsf(random_normal());
    expect_exact(0, GP_EXACT_NO_NEGATIVE);
    next_gradient();
    assert_int_equal(transfer(0), GP_DIRECT);
}

TEST(pulls_of_nan_ids_and_variances_are_exact)
{
    check_value_rules();
}

TEST(pushes_of_nan_ids_and_variances_are_exact)
{
    as_push();
    check_value_rules();
}

TEST(pushes_of_parameters_are_exact)
{
    as_push();
    warm_up(next_weights, 1);
    expect_exact(0, GP_EXACT_STEADY);
}

TEST(small_listed_and_untyped_tensors_are_exact)
{
    gp_reason reason;
    mark.total = mark.count = GP_EXACT_UP_TO;
    expect_exact(0, GP_EXACT_SMALL);
    mark.total = mark.count = GP_EXACT_UP_TO + 1;
    assert_non_null(gp_packer_find(&links[0].packer, &mark, &reason));
    exact_keys = (gp_key_ranges){1, {{5, 7}}};
    expect_exact(0, GP_EXACT_LISTED);
    mark.dtype = GP_BYTES;
    expect_exact(0, GP_EXACT_TYPE);
}

TEST(at_any_memory_limit_links_agree_and_the_limit_holds)
{
    for (size_t limit = 0; limit < 3 * sizeof x; limit += limit < 2000 ? 50 : 700) {
        budget.limit = limit;
        for (int step = 0; step < GP_EXACT_FIRST + 3; step++, next_gradient())
            for (size_t i = 0; i < LINKS; i++) {
                transfer(i);
                assert_memory_equal(links[i].got, links[0].got, sizeof x);
                assert_in_range(budget.used, 0, limit);
            }
        assert_int_equal(tear_down(NULL), 0);
        set_up(NULL);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(all_links_get_the_same_gradients_however_they_pull, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(weights_travel_as_differences_from_one_shared_mirror, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_change_of_one_value_is_a_new_version, set_up, tear_down),
        cmocka_unit_test_setup_teardown(links_that_skip_versions_get_slots_of_their_own, set_up, tear_down),
        cmocka_unit_test_setup_teardown(pulls_stay_exact_while_a_worker_is_missing, set_up, tear_down),
        cmocka_unit_test_setup_teardown(pulls_stay_exact_if_the_number_of_workers_is_unknown, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(pulls_stay_exact_if_no_worker_is_on_another_node, set_up, tear_down),
        cmocka_unit_test_setup_teardown(two_servers_never_share_a_slot, set_up, tear_down),
        cmocka_unit_test_setup_teardown(pulls_of_nan_ids_and_variances_are_exact, set_up, tear_down),
        cmocka_unit_test_setup_teardown(pushes_of_nan_ids_and_variances_are_exact, set_up, tear_down),
        cmocka_unit_test_setup_teardown(pushes_of_parameters_are_exact, set_up, tear_down),
        cmocka_unit_test_setup_teardown(small_listed_and_untyped_tensors_are_exact, set_up, tear_down),
        cmocka_unit_test_setup_teardown(at_any_memory_limit_links_agree_and_the_limit_holds, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
