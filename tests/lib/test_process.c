#include "support.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void streams_carry_requests_and_replies(void **state)
{
    POLICY policy = pinfold_policy_new();
    PROCESS process = spawn_until_up(policy, "echo up; cat; echo bye >/dev/stderr; exit 3");
    struct pollfd end = {pinfold_process_get_fd(process), POLLIN};
    char byte;

    (void)state;
    assert_int_equal(pinfold_process_read(process, PINFOLD_STDOUT, &byte, 1), -1);
    assert_int_equal(errno, EAGAIN);
    assert_int_equal(pinfold_process_write(process, "ping", 4), 4);
    assert_string_equal(read_stream(process, PINFOLD_STDOUT, 4), "ping");
    assert_int_equal(poll(&end, 1, 0), 0);
    pinfold_process_end_input(process);
    assert_true(await(end.fd, POLLIN));
    assert_string_equal(read_stream(process, PINFOLD_STDERR, 100), "bye\n");
    for (int i = 0; i < 2; i++) {
        RESULT result = pinfold_process_wait(process);
        expect_outcome(result, PINFOLD_STATUS_NONZERO, 3, NULL);
        pinfold_process_cancel(process);
    }
}

static void input_that_nobody_reads_raises_no_sigpipe(void **state)
{
    POLICY policy = pinfold_policy_new();
    PROCESS process = spawn_until_up(policy, "echo up; sleep 60");

    (void)state;
    signal(SIGPIPE, SIG_DFL);
    pinfold_process_end_input(process);
    assert_int_equal(pinfold_process_write(process, "x", 1), -1);
    assert_int_equal(errno, EPIPE);
}

static void cancelling_gives_the_grace_time(void **state)
{
    POLICY policy = pinfold_policy_new();

    (void)state;
    pinfold_policy_set(policy, "limits.grace", "5m");
    PROCESS process = spawn_until_up(policy, "trap 'echo warned' TERM; echo up; read a; read b");
    pinfold_process_cancel(process);
    assert_string_equal(read_stream(process, PINFOLD_STDOUT, 7), "warned\n");
    pinfold_process_cancel(process);
    assert_true(await(pinfold_process_get_fd(process), POLLIN));
    RESULT result = pinfold_process_wait(process);
    expect_outcome(result, PINFOLD_STATUS_CANCELLED, 128 + SIGTERM, NULL);
}

static void forwarded_signal_reaches_the_command_and_cancelling_still_works(void **state)
{
    POLICY policy = pinfold_policy_new();

    (void)state;
    pinfold_policy_add(policy, "forward_signals", "TERM");
    pinfold_policy_set(policy, "limits.grace", "0");
    PROCESS process =
        spawn_until_up(policy, "trap 'echo got' TERM; sleep 60 & echo up; wait; wait; sleep 60");
    assert_int_equal(pinfold_process_signal(process, 0), -1);
    assert_int_equal(errno, EINVAL);
    assert_int_equal(pinfold_process_signal(process, SIGTERM), 0);
    assert_string_equal(read_stream(process, PINFOLD_STDOUT, 4), "got\n");
    pinfold_process_cancel(process);
    RESULT result = pinfold_process_wait(process);
    expect_outcome(result, PINFOLD_STATUS_CANCELLED, 128 + SIGTERM, NULL);
    assert_int_equal(pinfold_process_signal(process, SIGTERM), -1);
    assert_int_equal(errno, ESRCH);
}

static void cancelling_at_any_stage_of_set_up_is_a_cancellation(void **state)
{
    POLICY policy = pinfold_policy_new();

    (void)state;
    pinfold_policy_set(policy, "limits.grace", "20ms");
    for (useconds_t delay = 0; delay < 20000; delay = delay * 3 / 2 + 50) {
        PROCESS process = pinfold_spawn(policy, ARGV("sleep", "60"));
        usleep(delay);
        pinfold_process_cancel(process);
        RESULT result = pinfold_process_wait(process);
        expect_outcome(result, PINFOLD_STATUS_CANCELLED, 128 + SIGTERM, NULL);
        assert_int_equal(pinfold_result_get_signal(result), SIGTERM);
    }
}

static void freeing_ends_the_tree_and_leaves_no_zombie(void **state)
{
    POLICY policy = pinfold_policy_new();
    struct pinfold_process *process = spawn_until_up(policy, "sleep 300 & echo up; wait");
    int output = dup(pinfold_process_get_stream_fd(process, PINFOLD_STDOUT));

    (void)state;
    pinfold_process_free(process);
    assert_true(await(output, POLLHUP));
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
    close(output);
}

static void expect_silent_refusal(struct pinfold_process *process, const char *code)
{
    assert_true(await(pinfold_process_get_fd(process), POLLIN));
    assert_string_equal(read_stream(process, PINFOLD_STDOUT, 100), "");
    assert_string_equal(read_stream(process, PINFOLD_STDERR, 100), "");
    assert_int_equal(pinfold_process_write(process, "x", 1), -1);
    pinfold_process_cancel(process);
    expect_refusal(pinfold_process_wait(process), code);
    pinfold_process_free(process);
}

static void a_refused_spawn_is_a_process_that_has_ended(void **state)
{
    POLICY policy = pinfold_policy_new();

    (void)state;
    pinfold_policy_add(policy, "read", "/no/such/path");
    expect_silent_refusal(pinfold_spawn(policy, ARGV("true")), "path_not_found");
    setenv("PINFOLD_BIN", "", 1);
    expect_silent_refusal(pinfold_spawn(policy, ARGV("true")), "pinfold_not_found");
    expect_error(pinfold_process_wait(NULL), PINFOLD_STATUS_ERROR, "supervision_failed");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(streams_carry_requests_and_replies),
        cmocka_unit_test(input_that_nobody_reads_raises_no_sigpipe),
        cmocka_unit_test(cancelling_gives_the_grace_time),
        cmocka_unit_test(forwarded_signal_reaches_the_command_and_cancelling_still_works),
        cmocka_unit_test(cancelling_at_any_stage_of_set_up_is_a_cancellation),
        cmocka_unit_test(freeing_ends_the_tree_and_leaves_no_zombie),
        cmocka_unit_test_teardown(a_refused_spawn_is_a_process_that_has_ended, restore_program),
    };

    return cmocka_run_group_tests(tests, enter_directory, leave_directory);
}
