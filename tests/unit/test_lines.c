#include "frontend/serve/lines.h"

#include "unit.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#define LONGEST 40

static void feed(struct lines *lines, const int ends[2], const char *data, size_t size)
{
    assert_int_equal(write(ends[1], data, size), size);
    assert_int_equal(lines_fill(lines, ends[0]), 0);
}

/* Checks a line against the start of `*rest`, and takes it off. */
static void expect_line(struct span line, struct span *rest)
{
    const char *newline = memchr(rest->data, '\n', rest->size);
    size_t size = newline ? (size_t)(newline - rest->data) : rest->size;

    assert_true(rest->size > 0);
    assert_int_equal(line.overrun, size > LONGEST);
    assert_int_equal(line.size, size > LONGEST ? 0 : size);
    assert_memory_equal(line.data, rest->data, line.size);
    span_take(rest, size + (newline != NULL));
}

TEST(lines_are_the_same_however_the_input_is_cut)
{
    for (uint64_t round = 0; round < 300; round++) {
        uint64_t seed = round;
        struct lines lines = {.longest = LONGEST};
        char text[600];
        struct span rest = {text, random_below(&seed, sizeof(text)), false};
        struct span unsent = rest;
        struct span line;
        int ends[2];

        for (size_t i = 0; i < rest.size; i++)
            text[i] = (char)(random_below(&seed, 30) ? random_below(&seed, 256) : '\n');
        assert_int_equal(pipe(ends), 0);
        while (!lines.has_ended) {
            size_t most = 1 + random_below(&seed, 100);
            struct span part = span_take(&unsent, MIN(most, unsent.size));
            if (part.size > 0) {
                feed(&lines, ends, part.data, part.size);
            } else {
                close(ends[1]);
                assert_int_equal(lines_fill(&lines, ends[0]), 0);
            }
            while (lines_take(&lines, &line))
                expect_line(line, &rest);
        }
        assert_int_equal(rest.size, 0);
        close(ends[0]);
        lines_release(&lines);
    }
}

TEST(an_endless_line_takes_bounded_memory)
{
    static const char BLOCK[4096];
    struct lines lines = {.longest = LONGEST};
    struct span line;
    int ends[2];

    assert_int_equal(pipe(ends), 0);
    for (int i = 0; i < 1000; i++) {
        feed(&lines, ends, BLOCK, sizeof(BLOCK));
        assert_false(lines_take(&lines, &line));
    }
    assert_true(lines.capacity <= 64 << 10);
    close(ends[0]);
    close(ends[1]);
    lines_release(&lines);
}

TEST(a_failed_read_is_the_end)
{
    struct lines lines = {.longest = LONGEST};

    assert_int_equal(lines_fill(&lines, -1), -1);
    assert_int_equal(errno, EBADF);
    assert_true(lines.has_ended);
    lines_release(&lines);
}

TEST(a_long_line_passes_whole_through_a_nonblocking_pipe)
{
    static char text[1 << 20];
    struct lines lines = {.longest = sizeof(text)};
    uint64_t seed = 1;
    struct span line;
    int ends[2];
    int status;

    for (size_t i = 0; i < sizeof(text); i++)
        text[i] = (char)('a' + random_below(&seed, 26));
    assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
    pid_t writer = fork();
    if (writer == 0) {
        struct span tail = {text, sizeof(text), false};
        struct span head = span_take(&tail, 100000);
        close(ends[0]);
        _exit(line_write(ends[1], head, tail) < 0);
    }
    close(ends[1]);
    while (!lines_take(&lines, &line))
        assert_true(!lines.has_ended && lines_fill(&lines, ends[0]) == 0);
    assert_int_equal(line.size, sizeof(text));
    assert_memory_equal(line.data, text, sizeof(text));
    assert_int_equal(waitpid(writer, &status, 0), writer);
    assert_int_equal(status, 0);
    close(ends[0]);
    lines_release(&lines);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_are_the_same_however_the_input_is_cut),
        cmocka_unit_test(an_endless_line_takes_bounded_memory),
        cmocka_unit_test(a_failed_read_is_the_end),
        cmocka_unit_test(a_long_line_passes_whole_through_a_nonblocking_pipe),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
