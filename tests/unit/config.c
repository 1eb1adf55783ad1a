/* Values. tests/e2e/test_cli.py covers files and messages. */
#include "config/config.h"
#include "support.h"

#include <arpa/inet.h>

static gp_config config;

static bool assign(const char *assignment)
{
    gp_config_error error;
    gp_config_defaults(&config);
    return gp_config_assign(&config, assignment, &error);
}

static bool is_peer(const char *address)
{
    uint8_t ip[16];
    assert_int_equal(inet_pton(AF_INET6, address, ip), 1);
    return gp_subnets_contain(&config.peers, ip);
}

TEST(the_default_peers_are_the_private_ranges)
{
    gp_config_defaults(&config);
    assert_true(is_peer("::ffff:10.255.255.255") && is_peer("::ffff:172.31.0.1") &&
                is_peer("::ffff:192.168.0.1") && is_peer("fd77::1"));
    assert_false(is_peer("::ffff:11.0.0.0") || is_peer("::ffff:172.32.0.0") || is_peer("::ffff:127.0.0.1") ||
                 is_peer("::1") || is_peer("fe80::1"));
}

TEST(a_subnet_keeps_to_its_family)
{
    assert_true(assign("link.peers=0.0.0.0/0"));
    assert_true(is_peer("::ffff:203.0.113.1"));
    assert_false(is_peer("2001:db8::1"));
}

TEST(units_are_applied)
{
    assert_true(assign("state.memory=3 GiB"));
    assert_int_equal(config.state_memory, 3ULL << 30);
    assert_true(assign("link.dead_timeout=3min"));
    assert_int_equal(config.dead_timeout_ms, 180000);
}

TEST(key_ranges_include_both_ends)
{
    assert_true(assign("codec.exact_keys=3, 10-19"));
    for (uint64_t key = 0; key < 25; key++)
        assert_int_equal(gp_key_ranges_contain(&config.exact_keys, key),
                         key == 3 || (key >= 10 && key <= 19));
}

TEST(bad_values_are_refused)
{
    static const char *const bad[] = {
        "link.port=0",
        "link.port=65536",
        "link.port=-1",
        "link.port=80x",
        "link.port=",
        "link.peers=10.0.0.0/33",
        "link.peers=node1",
        "link.peers=",
        "state.memory=5",
        "state.memory=99999999999TB",
        "link.dead_timeout=30",
        "codec.exact_keys=9-3",
        "codec.lz4=maybe",
        "codec.preset=fast",
        "codec.threads=18446744073709551617",
        "link.port",
    };
    for (size_t i = 0; i < COUNT(bad); i++)
        if (assign(bad[i]))
            fail_msg("%s was accepted", bad[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_default_peers_are_the_private_ranges),
        cmocka_unit_test(a_subnet_keeps_to_its_family),
        cmocka_unit_test(units_are_applied),
        cmocka_unit_test(key_ranges_include_both_ends),
        cmocka_unit_test(bad_values_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
