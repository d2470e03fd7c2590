#include "unit.h"

#include "runtime/capture.h"

#define CAPTURE_SIZE ((size_t)1 << 20)
#define HALF (CAPTURE_SIZE / 2)

static char input[3 * CAPTURE_SIZE];

static void feed(struct capture *capture, const struct strings *secrets, size_t size,
                 size_t largest_piece)
{
    uint64_t seed = size;

    assert_int_equal(capture_init(capture, CAPTURE_SIZE, secrets), 0);
    for (size_t at = 0, piece; at < size; at += piece) {
        piece = 1 + random_below(&seed, largest_piece < size - at ? largest_piece : size - at);
        capture_add(capture, input + at, piece);
    }
    capture_finish(capture);
}

TEST(the_first_and_the_last_part_are_kept)
{
    const size_t sizes[] = {0, 5, CAPTURE_SIZE, CAPTURE_SIZE + 1, 3 * HALF, sizeof(input) - 7};
    uint64_t seed = 1;

    for (size_t i = 0; i < sizeof(input); i++)
        input[i] = (char)random_below(&seed, 128);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        SCOPED(capture_release) struct capture capture;
        size_t kept = sizes[i] < CAPTURE_SIZE ? sizes[i] : CAPTURE_SIZE;
        feed(&capture, &(struct strings){0}, sizes[i], 2 * CAPTURE_SIZE);
        assert_int_equal(capture.size, kept);
        assert_int_equal(capture.omitted, sizes[i] - kept);
        assert_memory_equal(capture.data, input, kept / 2);
        assert_memory_equal(capture.data + kept - kept / 2, input + sizes[i] - kept / 2, kept / 2);
    }
}

TEST(any_size_can_be_kept)
{
    static const char TEXT[] = "abcdefghijklmnopqrstuvwxyz";

    for (size_t most = 1; most <= 26; most++) {
        SCOPED(capture_release) struct capture capture;
        assert_int_equal(capture_init(&capture, most, &(struct strings){0}), 0);
        capture_add(&capture, TEXT, 26);
        capture_finish(&capture);
        assert_int_equal(capture.size, most);
        assert_memory_equal(capture.data, TEXT, most / 2);
        assert_memory_equal(capture.data + most / 2, TEXT + 26 - (most - most / 2),
                            most - most / 2);
    }
}

TEST(memory_is_taken_as_output_arrives)
{
    SCOPED(capture_release) struct capture capture;

    assert_int_equal(capture_init(&capture, 256 * CAPTURE_SIZE, &(struct strings){0}), 0);
    capture_add(&capture, input, 5000);
    assert_in_range(capture.capacity, 5000, 10000);
}

TEST(the_cut_falls_between_characters)
{
    SCOPED(capture_release) struct capture capture;

    for (size_t i = 0; i < sizeof(input); i++)
        input[i] = "\xe2\x82\xac"[i % 3];
    feed(&capture, &(struct strings){0}, sizeof(input), 9999);
    assert_int_equal(capture.size, CAPTURE_SIZE - 4);
    assert_memory_equal(capture.data, input, capture.size);
}

TEST(secrets_are_blotted_however_they_arrive)
{
    static const char TEXT[] = "abc abcd bcde abcde";
    const struct strings secrets = {(const char *[]){"abcd", "bcde"}, 2};

    memcpy(input, TEXT, sizeof(TEXT));
    for (size_t piece = 1; piece < sizeof(TEXT); piece++) {
        SCOPED(capture_release) struct capture capture;
        feed(&capture, &secrets, sizeof(TEXT), piece);
        assert_string_equal(capture.data, "abc **** **** *****");
    }
}

TEST(no_part_of_a_secret_shows_at_the_cut)
{
    const struct strings secrets = {(const char *[]){"0123456"}, 1};
    SCOPED(capture_release) struct capture capture;
    size_t size = sizeof(input) / 7 * 7;

    for (size_t i = 0; i < size; i++)
        input[i] = (char)('0' + i % 7);
    feed(&capture, &secrets, size, 200000);
    memset(input, '*', CAPTURE_SIZE);
    assert_memory_equal(capture.data, input, CAPTURE_SIZE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_and_the_last_part_are_kept),
        cmocka_unit_test(any_size_can_be_kept),
        cmocka_unit_test(memory_is_taken_as_output_arrives),
        cmocka_unit_test(the_cut_falls_between_characters),
        cmocka_unit_test(secrets_are_blotted_however_they_arrive),
        cmocka_unit_test(no_part_of_a_secret_shows_at_the_cut),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
