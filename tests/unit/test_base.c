#include "unit.h"

#include "base/base64.h"
#include "base/codes.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"

#include <stdlib.h>

struct amount {
    const char *text;
    uint64_t value;
};

TEST(durations_are_exact)
{
    static const struct amount GOOD[] = {{"0", 0},
                                         {"30", 30000},
                                         {"500ms", 500},
                                         {"1.1s", 1100},
                                         {".5m", 30000},
                                         {"2 h", 7200000},
                                         {"0.0001", 1},
                                         {"5MIN", 300000},
                                         {"1h30m", 5400000},
                                         {"1m30s", 90000},
                                         {"1d 1.5 h 5ms", 91800005},
                                         {"366d", 31622400000}};
    static const char *const BAD[] = {"",     ".",       "s",     "-1",     "+1",
                                      "1e3",  "1,5",     "1 ",    "3s1m",   "1m1min",
                                      "1h30", "1 2s",    "1h ",   "1h  2m", "1.2.3s",
                                      "1hm",  "366d1ms", "9000h", " 1",     "99999999999999999999"};
    uint64_t value;

    for (size_t i = 0; i < COUNT_OF(GOOD); i++) {
        assert_int_equal(parse_duration(GOOD[i].text, &value), 0);
        assert_int_equal(value, GOOD[i].value);
    }
    for (size_t i = 0; i < COUNT_OF(BAD); i++)
        assert_int_equal(parse_duration(BAD[i], &value), -1);
}

TEST(sizes_are_powers_of_1024)
{
    static const struct amount GOOD[] = {
        {"7", 7},           {"64K", 65536},       {"1.5mib", 1572864}, {"2GB", 2ULL << 30},
        {"2g", 2ULL << 30}, {"512Mi", 512 << 20}, {"1 ki", 1024},      {"1024T", 1ULL << 50}};
    static const char *const BAD[] = {
        "", "K", "1.024", "1X", "1i", "1G512M", "1Mb ", "1025T", "18446744073709551616"};
    uint64_t value;

    for (size_t i = 0; i < COUNT_OF(GOOD); i++) {
        assert_int_equal(parse_size(GOOD[i].text, &value), 0);
        assert_int_equal(value, GOOD[i].value);
    }
    for (size_t i = 0; i < COUNT_OF(BAD); i++)
        assert_int_equal(parse_size(BAD[i], &value), -1);
}

TEST(paths_are_compared_by_component)
{
    char path[] = "//a/./b/../../../c//d/";

    assert_true(path_within("/a/b", "/a") && path_within("/a", "/a") && path_within("/a", "/"));
    assert_false(path_within("/ab", "/a") || path_within("/a", "/a/b"));
    assert_true(path_compare("/a", "/a/z") < 0 && path_compare("/a/z", "/a\x01") < 0);
    path_clean(path);
    assert_string_equal(path, "/c/d");
}

TEST(only_harmless_text_reaches_a_terminal)
{
    OWNED_MEMORY char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    /* NOLINTNEXTLINE(misc-misleading-bidirectional): that is what is tested */
    print_escaped(out, "\xc3\xa9\x1b[2J\n\x7f\xc2\x9b\xe2\x80\xae\xc0\xaf\xed\xa0\x80\xe2\x82");
    assert_int_equal(fclose(out), 0);
    assert_string_equal(text, "\xc3\xa9\\x1b[2J\\x0a\\x7f\\xc2\\x9b\\xe2\\x80\\xae\\xc0\\xaf"
                              "\\xed\\xa0\\x80\\xe2\\x82");
}

TEST(a_hint_can_be_pasted_into_a_shell)
{
    assert_string_equal(shell_quote("/opt/a-1.0").text, "/opt/a-1.0");
    assert_string_equal(shell_quote("it's $x").text, "'it'\\''s $x'");
    assert_string_equal(shell_quote("").text, "''");
}

TEST(base64_matches_the_rfc)
{
    static const char *const ENCODED[] = {"", "Zg==", "Zm8=", "Zm9v", "Zm9vYg=="};
    char data[16];

    for (size_t size = 0; size < COUNT_OF(ENCODED); size++) {
        OWNED_MEMORY char *text = base64_encode("foob", size);
        assert_string_equal(text, ENCODED[size]);
        assert_int_equal(base64_decode(text, data), size);
        assert_memory_equal(data, "foob", size);
    }
    assert_int_equal(base64_decode("Zg=", data), -1);
    assert_int_equal(base64_decode("Z===", data), -1);
}

TEST(every_code_has_a_whole_explanation)
{
    for (enum error_code code = E_NONE + 1; code < ERROR_CODE_COUNT; code++) {
        const struct code_info *info = code_info(code);
        assert_true(info->name && info->meaning && info->trigger && info->where && info->remedy);
        assert_string_not_equal(info->before, info->after);
        assert_int_equal(code_from_name(info->name), code);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_are_exact),
        cmocka_unit_test(sizes_are_powers_of_1024),
        cmocka_unit_test(paths_are_compared_by_component),
        cmocka_unit_test(only_harmless_text_reaches_a_terminal),
        cmocka_unit_test(a_hint_can_be_pasted_into_a_shell),
        cmocka_unit_test(base64_matches_the_rfc),
        cmocka_unit_test(every_code_has_a_whole_explanation),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
