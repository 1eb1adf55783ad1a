/* Damaged MXNet streams, under the sanitizers. */
#include "mxnet_stream.h"

TEST(damaged_streams_give_the_same_marks_in_any_cuts)
{
    static stream good, bad;
    put_mixed_traffic(&good);
    size_t cut_short = 0;
    for (int round = 0; round < 20000; round++) {
        bad.size = 0;
        put(&bad, good.bytes, good.size);
        for (size_t flips = 1 + random_below(8); flips; flips--)
            bad.bytes[random_below(round % 4 ? bad.size : 128)] ^= (uint8_t)(1 << random_below(8));
        findings whole = dissect(&bad, bad.size, 1), cut = dissect(&bad, 0, 200);
        assert_same_findings(&cut, &whole);
        cut_short += whole.count < 12;
    }
    assert_in_range(cut_short, 2000, 18000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(damaged_streams_give_the_same_marks_in_any_cuts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
