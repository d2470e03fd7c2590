/* Rules, names and the address guard, as pure functions: nothing here opens a socket. */
#include "unit.h"

#include "fake_host.h"
#include "helpers/egress/authorize.h"
#include "helpers/egress/name_files.h"

static void authorizer_release(struct authorizer *authorizer)
{
    arena_release(&authorizer->arena);
}

static struct address address_of(const char *text)
{
    struct address address;

    assert_int_equal(address_parse(text, &address), 0);
    return address;
}

static struct target target_of(const char *text)
{
    struct target target;

    assert_int_equal(target_parse(&target, span_of(text)), 0);
    return target;
}

static bool is_own(const struct address *address, void *context)
{
    (void)context;
    return strcmp(address_format(address).text, "192.88.99.1") == 0;
}

static bool passes(const char *text, const char *range)
{
    struct address address = address_of(text);
    struct address_range allowed;

    assert_true(!range || address_range_parse(range, &allowed) == 0);
    return guard_passes(&address, &(struct address_ranges){&allowed, range != NULL}, is_own, NULL);
}

TEST(inward_addresses_are_refused_in_every_wrapping)
{
    /* clang-format off */
    static const char *const INWARD[] = {
        "0.0.0.0", "10.1.2.3", "100.100.100.200", "127.8.8.8", "168.63.129.16", "169.254.169.254",
        "172.31.255.255", "192.0.0.192", "192.168.0.1", "198.19.0.1", "224.0.0.1",
        "255.255.255.255", "192.88.99.1",
        "192.0.2.1", "198.51.100.255", "203.0.113.2", "2001:db8::1", "3fff:fff::1", "2002:cb00:7102::",
        "::", "::1", "fe80::1", "fec0::1", "fd00:ec2::254", "ff02::1", "64:ff9b:1::808:808",
        "::ffff:10.0.0.1", "::10.0.0.1", "::ffff:0:10.0.0.1", "64:ff9b::169.254.169.254",
        "2002:7f00:1::", "2001:0:a00:1::f7f7:f7f7", "2001:0:808:808::80ff:fffe",
        "3ffe::5efe:10.0.0.1", "3ffe::200:5efe:10.0.0.1", "2002:808:808::5efe:10.0.0.1",
        "64:ff9b::192.88.99.1", "2002:c058:6301::",
    };
    static const char *const PUBLIC[] = {
        "9.255.255.255", "11.0.0.0", "172.32.0.0", "100.128.0.0", "192.88.99.2", "223.255.255.255",
        "3ffe::1", "::ffff:192.88.99.2", "64:ff9b::192.88.99.2", "2002:c058:6302::",
    };
    /* clang-format on */

    for (size_t i = 0; i < COUNT_OF(INWARD); i++)
        assert_string_equal(passes(INWARD[i], NULL) ? INWARD[i] : "refused", "refused");
    for (size_t i = 0; i < COUNT_OF(PUBLIC); i++)
        assert_string_equal(passes(PUBLIC[i], NULL) ? "passed" : PUBLIC[i], "passed");
}

TEST(an_allowed_range_opens_itself_alone)
{
    assert_true(passes("10.1.127.3", "10.1.0.0/17"));
    assert_false(passes("10.1.128.3", "10.1.0.0/17"));
    assert_true(passes("64:ff9b::10.1.2.3", "10.0.0.0/8"));
    assert_true(passes("192.88.99.1", "192.88.99.1"));
    assert_false(passes("::1", "0.0.0.0/0"));
    assert_false(passes("10.0.0.1", "::/0"));
    assert_true(passes("fd00::1", "fd00::/8"));
}

TEST(each_host_has_one_spelling)
{
    static const char *const SAME[][2] = {{"Example.COM.:0443", "example.com:443"},
                                          {"[::FFFF:1.2.3.4]", "1.2.3.4"},
                                          {"[0:0::1]:1", "[::1]:1"},
                                          {"_a-1.b2", "_a-1.b2"}};
    static const char *const BAD[] = {
        "",     ".",      "a..b",      "a.b..", "a b",         "a%2eb",       "a@b",        "a:0",
        "a:",   "a:+1",   "a:65536",   "127.1", "0x7f.0x1",    "1.2.3.04",    "2130706433", "::1",
        "[::1", "[::1]x", "[1.2.3.4]", "[a.b]", "[fe80::1%1]", "\xc3\xa9.fr", "*.a"};
    struct target target;

    for (size_t i = 0; i < COUNT_OF(SAME); i++) {
        target = target_of(SAME[i][0]);
        assert_string_equal(target_format(&target).text, SAME[i][1]);
    }
    for (size_t i = 0; i < COUNT_OF(BAD); i++)
        assert_string_equal(target_parse(&target, span_of(BAD[i])) ? "bad" : BAD[i], "bad");
    assert_int_equal(target_set_host(&target, (struct span){"a.b\0.c", 6, false}), -1);
}

static bool allows(const struct world *world, const char *text)
{
    struct target target = target_of(text);

    return network_allows(&world->policy.network, &target);
}

TEST(rules_match_hosts_and_ports_and_a_deny_wins)
{
    struct world *world = world_new();

    assert_int_equal(world_plan(world, ""), E_NONE);
    assert_false(allows(world, "a.com:443"));
    assert_int_equal(world_plan(world, "allow-host=*.a.com allow-host=b.com:22 "
                                       "deny-host=x.a.com deny-host=y.a.com:80"),
                     E_NONE);
    assert_true(allows(world, "w.a.com:80") && allows(world, "v.w.a.com:443"));
    assert_false(allows(world, "a.com:80") || allows(world, "wa.com:80") ||
                 allows(world, "w.a.com.net:80") || allows(world, "w.a.com:22"));
    assert_true(allows(world, "b.com:22") && allows(world, "b.com"));
    assert_false(allows(world, "b.com:443") || allows(world, "w.b.com:22"));
    assert_false(allows(world, "x.a.com:443") || allows(world, "x.a.com") ||
                 allows(world, "y.a.com:80"));
    assert_true(allows(world, "y.a.com:443"));
}

TEST(a_star_opens_every_port_of_its_host_alone)
{
    struct world *world = world_new();

    assert_int_equal(world_plan(world, "allow-host=a.com:* allow-host=*.b.com:* allow-host=[::2]:* "
                                       "deny-host=a.com:22 deny-host=x.b.com:*"),
                     E_NONE);
    assert_true(allows(world, "a.com:1") && allows(world, "w.b.com:65535") &&
                allows(world, "[::2]:7"));
    assert_false(allows(world, "a.com:22") || allows(world, "b.com:1") ||
                 allows(world, "x.b.com:1") || allows(world, "c.com:80"));
}

TEST(allow_public_admits_names_and_only_the_addresses_that_pass_the_guard)
{
    static const char *const ALLOWED[] = {"a.com:22", "192.88.99.2:1", "[3ffe::1]:1", "10.0.0.9:80",
                                          "10.1.0.1:5"};
    static const char *const REFUSED[] = {
        "localhost:80",  "127.0.0.1:80", "[::1]:80", "10.0.0.9:81",   "169.254.169.254:80",
        "192.88.99.1:1", "192.0.2.1:80", "b.com:80", "192.88.99.9:1", "[64:ff9b::192.88.99.9]:1",
        "198.18.0.1:80"};
    struct world *world = world_new();
    SCOPED(authorizer_release)
    struct authorizer authorizer = {&world->policy.network, .is_own = is_own};

    assert_int_equal(world_plan(world, "allow-public allow-host=10.0.0.9 deny-host=b.com "
                                       "deny-host=192.88.99.9 allow-address=10.1.0.0/16"),
                     E_NONE);
    for (size_t i = 0; i < COUNT_OF(ALLOWED) + COUNT_OF(REFUSED); i++) {
        bool is_allowed = i < COUNT_OF(ALLOWED);
        struct target target = target_of(is_allowed ? ALLOWED[i] : REFUSED[i - COUNT_OF(ALLOWED)]);
        assert_int_equal(authorize_target(&authorizer, &target), is_allowed);
    }
}

TEST(only_addresses_that_pass_are_kept_for_a_name)
{
    struct world *world = world_new();

    SCOPED(authorizer_release)
    struct authorizer authorizer = {&world->policy.network, .is_own = is_own};
    struct address addresses[] = {address_of("10.0.0.1"), address_of("64:ff9b::192.88.99.9"),
                                  address_of("192.88.99.2")};
    struct target target = target_of("a.com:443");

    assert_int_equal(world_plan(world, "allow-host=a.com deny-host=192.88.99.9"), E_NONE);
    assert_int_equal(authorize_addresses(&authorizer, &target, addresses, 2), 0);
    assert_string_equal(authorizer.last.hint, "--allow-address 10.0.0.1/32");
    assert_int_equal(authorize_addresses(&authorizer, &target, addresses, 3), 1);
    assert_string_equal(address_format(&addresses[0]).text, "192.88.99.2");
}

TEST(no_proxy_takes_domains_ports_and_ranges)
{
    static const char *const DIRECT[] = {"a.com:1", "x.a.com:1",  "x.b.com:1",
                                         "c.com:8", "10.2.3.4:1", "localhost:1"};
    static const char *const CARRIED[] = {"xa.com:1", "c.com:9", "11.2.3.4:1"};
    struct world *world = world_new();

    world_set_variable(world, "HTTPS_PROXY=http://me:p%40ss@proxy:3128/");
    world_set_variable(world, "no_proxy=A.com, .b.com,,c.com:8,10.0.0.0/8");
    assert_int_equal(world_plan(world, "allow-host=a.com env=HTTPS_PROXY"), E_NONE);
    assert_string_equal(proxy_authorization(&world->plan.upstream.https, &world->arena),
                        "Basic bWU6cEBzcw==");
    assert_string_equal(world_variable(world, "HTTPS_PROXY"), "http://127.0.0.1:808");
    for (size_t i = 0; i < COUNT_OF(DIRECT) + COUNT_OF(CARRIED); i++) {
        bool carried = i >= COUNT_OF(DIRECT);
        struct target target = target_of(carried ? CARRIED[i - COUNT_OF(DIRECT)] : DIRECT[i]);
        assert_int_equal(
            upstream_route(&world->plan.upstream, &target, TRAFFIC_OTHER).proxy != NULL, carried);
    }
}

TEST(the_stub_replaces_the_hosts_resolver_wherever_that_is_kept)
{
    struct world *world = world_new();

    world_add(world,
              "/etc/hosts /etc/resolv.conf->../run/resolve/stub.conf /run/resolve/stub.conf");
    assert_int_equal(world_plan(world, "read-host allow-host=a.com"), E_NONE);
    assert_int_equal(world_entry(world, "/etc/hosts")->kind, ENTRY_OVERRIDE);
    assert_string_equal(world_entry(world, "/run/resolve/stub.conf")->text,
                        "nameserver 127.0.0.1\n");
}

TEST(a_hosts_file_is_read_as_libc_reads_it)
{
    struct answer answer = {0};

    hosts_find(span_of("# 1.1.1.1 a\n3ffe::1\tb A\r\n2.2.2.2 aa # a\na a\n 3.3.3.3 a"), "a",
               &answer);
    assert_int_equal(answer.count, 2);
    assert_string_equal(address_format(&answer.addresses[0]).text, "3.3.3.3");
    assert_string_equal(address_format(&answer.addresses[1]).text, "3ffe::1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(inward_addresses_are_refused_in_every_wrapping),
        cmocka_unit_test(an_allowed_range_opens_itself_alone),
        cmocka_unit_test(each_host_has_one_spelling),
        cmocka_unit_test(rules_match_hosts_and_ports_and_a_deny_wins),
        cmocka_unit_test(a_star_opens_every_port_of_its_host_alone),
        cmocka_unit_test(allow_public_admits_names_and_only_the_addresses_that_pass_the_guard),
        cmocka_unit_test(only_addresses_that_pass_are_kept_for_a_name),
        cmocka_unit_test(no_proxy_takes_domains_ports_and_ranges),
        cmocka_unit_test(the_stub_replaces_the_hosts_resolver_wherever_that_is_kept),
        cmocka_unit_test(a_hosts_file_is_read_as_libc_reads_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
