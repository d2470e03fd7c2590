#include "unit.h"

#include "policy/file.h"

static struct policy policy;
static struct error err;

static enum error_code parse_bytes(const char *data, size_t size)
{
    policy_release(&policy);
    policy_init(&policy);
    return policy_parse(&policy, "p.json", data, size, &err) < 0 ? err.code : E_NONE;
}

/* Takes ' for ", to keep the samples readable. */
static enum error_code parse(const char *json)
{
    char text[512];
    size_t size = strlen(json);

    for (size_t i = 0; i < size; i++)
        text[i] = (char)(json[i] == '\'' ? '"' : json[i]);
    return parse_bytes(text, size);
}

TEST(every_kind_of_value_is_read)
{
    assert_int_equal(parse("{'version': 1, 'read': ['a', {'base64': '/w=='}], 'baseline': false,"
                           "'env': {'A': 'b=c'}, 'network': {'unrestricted': true},"
                           "'limits': {'timeout': 1.5, 'grace': 0, 'output': '64K'}}"),
                     E_NONE);
    assert_string_equal(policy.read.items[1].text, "\xff");
    assert_false(policy.baseline);
    assert_string_equal(policy.env.items[0], "A=b=c");
    assert_true(policy.network.unrestricted);
    assert_int_equal(policy.limits.timeout_ms, 1500);
    assert_int_equal(policy.limits.grace_ms, 0);
    assert_int_equal(policy.limits.output, 65536);
}

TEST(files_saved_on_windows_are_read)
{
    static const uint16_t UTF16[] = u"\ufeff{\"version\": 1,\r\n\"cwd\": \"\u00e9\U0001F411\"}";

    assert_int_equal(parse("\xef\xbb\xbf{\r\n'version': 1\r\n}\r\n"), E_NONE);
    assert_int_equal(parse_bytes((const char *)UTF16, sizeof(UTF16) - 2), E_NONE);
    assert_string_equal(policy.cwd.text, "\xc3\xa9\xf0\x9f\x90\x91");
}

TEST(an_error_names_the_line_and_the_cause)
{
    static const char *const CASES[][2] = {
        {"", "p.json:1: the file is empty"},
        {"\n[]", "p.json:2: expected an object, found a list"},
        {"{}", "p.json:1: \"version\" is missing"},
        {"{'raed': 1,\n'version': 2}", "p.json:2: \"version\" must be the number 1"},
        {"{'version': 1,\n\n}", "p.json:3: not valid JSON"},
        {"{'version': 1, 'deny': ['a'],\n'deny': []}", "p.json:2: not valid JSON: duplicate"},
        {"{'version': 1,\n'raed': []}", "p.json:2: unknown key \"raed\"; the nearest known key is "
                                        "\"read\""},
        {"{'version': 1,\n'timeout': 1}", "nearest known key is \"limits.timeout\""},
        {"{'version': 1, 'limits.timeout': 1}", "unknown key"},
        {"{'version': 1, 'read': ['[,{\\'',\n'b',\n7]}", "p.json:3: \"read\": expected a string"},
        {"{'version': 1, 'limits': {'grace': 1,\n'timeout': '1x'}}",
         "p.json:2: \"limits.timeout\": \"1x\" is not a duration"},
        {"{'version': 1, 'limits': {'timeout': -1}}", "not a duration"},
        {"{'version': 1, 'limits': {'output': 1.5}}", "not a size"},
        {"{'version': 1, 'read': ['a\\u0000b']}", "NUL"},
        {"{'version': 1, 'read': [{'base64': 'AA=='}]}", "NUL"},
        {"{'version': 1, 'env': {'A': 1}}", "\"env\": A: expected a string, found a number"},
        {"{'version': 1, 'children': 'false'}", "expected true or false"},
        {"{'version': 1, 'scratch': true, 'workspace': '.'}", "both set"},
    };

    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        assert_int_equal(parse(CASES[i][0]), E_POLICY_INVALID);
        assert_contains(err.message, CASES[i][1]);
    }
}

TEST(a_bare_true_does_not_open_the_network)
{
    assert_int_equal(parse("{'version': 1, 'network': true}"), E_NETWORK_EGRESS_UNBOUNDED);
    assert_int_equal(parse("{'version': 1, 'network': false}"), E_NONE);
    assert_false(policy.network.unrestricted);
}

TEST(a_credential_given_with_its_value_is_not_repeated)
{
    assert_int_equal(parse("{'version': 1, 'credentials': ['TOKEN=hunter2']}"), E_POLICY_INVALID);
    assert_null(strstr(err.message, "hunter2"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_value_is_read),
        cmocka_unit_test(files_saved_on_windows_are_read),
        cmocka_unit_test(an_error_names_the_line_and_the_cause),
        cmocka_unit_test(a_bare_true_does_not_open_the_network),
        cmocka_unit_test(a_credential_given_with_its_value_is_not_repeated),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
