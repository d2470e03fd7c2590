#include "support.h"

#include <arpa/inet.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)

static void expect_failure(struct pinfold_result *result, const char *code, const char *part)
{
    assert_int_equal(pinfold_result_get_exit_code(result), 125);
    assert_string_equal(pinfold_result_get_error_code(result), code);
    expect_part(pinfold_result_get_error_message(result), part);
    pinfold_result_free(result);
}

static void each_command_has_its_own_settings_and_the_files_last(void **state)
{
    SESSION session = open_scratch();

    (void)state;
    expect_output(run_script(session, "mkdir /tmp/d && echo kept >/tmp/d/f"), "");
    expect_output(pinfold_session_run(session, SHELL("cat f -; echo \"$A\""), "/tmp/d",
                                      ARGV("A=b=\xff"), "1m", "in\n", 3),
                  "kept\nin\nb=\xff\n");
    RESULT plain = run_script(session, "cat; echo \"[$A]\" >&2; exit 3");
    expect_outcome(plain, PINFOLD_STATUS_NONZERO, 3, NULL);
    assert_string_equal(pinfold_result_get_stderr(plain, NULL), "[]\n");
    RESULT escaped = run_script(session, "printf '\\302\\233'");
    expect_part(pinfold_result_get_json(escaped), "\\u009B");
    RESULT late = pinfold_session_run(session, ARGV("sleep", "60"), NULL, NULL, "50ms", NULL, 0);
    assert_int_equal(pinfold_result_get_status(late), PINFOLD_STATUS_TIMEOUT);
}

static void jobs_run_at_once_and_are_ended_one_by_one(void **state)
{
    SESSION session = open_scratch();
    JOB signalled = start_script(session, "trap 'exit 7' USR1; touch a; sleep 60 & wait");
    JOB cancelled = start_script(session, "touch b; sleep 60");
    JOB other = start_script(session, "until [ -e go ]; do sleep 0.01; done; echo done");
    struct pinfold_job *dropped = start_script(session, "echo $$ >pid; mv pid c; exec sleep 600");

    (void)state;
    expect_output(run_script(session, "until [ -e a -a -e b -a -e c ]; do sleep 0.01; done"), "");
    assert_null(pinfold_job_next(other, 1));
    assert_int_equal(errno, ETIMEDOUT);
    assert_int_equal(pinfold_job_signal(signalled, 0), -1);
    assert_int_equal(pinfold_job_signal(signalled, SIGUSR1), 0);
    pinfold_job_cancel(cancelled);
    pinfold_job_free(dropped);
    RESULT first = pinfold_job_wait(signalled);
    RESULT second = pinfold_job_wait(cancelled);
    expect_outcome(first, PINFOLD_STATUS_NONZERO, 7, NULL);
    assert_int_equal(pinfold_result_get_status(second), PINFOLD_STATUS_CANCELLED);
    expect_output(run_script(session, "while kill -0 $(cat c); do sleep 0.01; done; touch go"), "");
    expect_output(pinfold_job_wait(other), "done\n");
    expect_output(pinfold_job_wait(other), "done\n");
}

static void a_file_larger_than_a_request_goes_in_and_out_exactly(void **state)
{
    SESSION session = open_scratch();
    size_t size = 33 * MIB;
    size_t found;
    char *data = test_malloc(size);

    (void)state;
    for (size_t i = 0; i < size; i++)
        data[i] = (char)(i % 251);
    expect_output(pinfold_session_write_file(session, "d/\xff", data, size, 0640), "");
    expect_output(run_script(session, "stat -c %a d/*"), "640\n");
    RESULT read = pinfold_session_read_file(session, "d/\xff");
    assert_true(memcmp(pinfold_result_get_stdout(read, &found), data, size) == 0);
    assert_int_equal(found, size);
    expect_output(pinfold_session_write_file(session, "d/\xff", NULL, 0, -1), "");
    expect_output(run_script(session, "stat -c '%a %s' d/*"), "640 0\n");
    RESULT missing = pinfold_session_read_file(session, "absent");
    assert_int_equal(pinfold_result_get_errno(missing), ENOENT);
    test_free(data);
}

static void endless_output_is_not_gathered_for_ever(void **state)
{
    SESSION session = open_scratch();
    JOB job = pinfold_session_send(session, "{\"argv\": [\"yes\"], \"stream\": true}");

    (void)state;
    expect_failure(pinfold_job_wait(job), "transfer_failed", "256 MiB");
    expect_output(run_script(session, "echo on"), "on\n");
}

static void output_that_nobody_takes_holds_back_only_its_command(void **state)
{
    SESSION session = open_scratch();
    JOB job = pinfold_session_send(session, "{\"argv\": [\"sh\", \"-c\", \"head -c 4M /dev/zero; "
                                            "touch done\"], \"stream\": true}");
    size_t size;

    (void)state;
    expect_output(run_script(session, "sleep 0.5; ls"), "");
    RESULT result = pinfold_job_wait(job);
    pinfold_result_get_stdout(result, &size);
    assert_int_equal(size, 4 * MIB);
}

static void trees_are_copied_in_and_out(void **state)
{
    SESSION session = open_scratch();
    char path[256];

    (void)state;
    assert_int_equal(mkdir("tree", 0700), 0);
    write_file("tree/file", "text", 0600);
    snprintf(path, sizeof(path), "%s/tree", directory());
    expect_output(pinfold_session_copy_in(session, path, "/tmp/in"), "");
    expect_output(run_script(session, "cat /tmp/in/file; touch /tmp/in/new"), "text");
    expect_output(pinfold_session_copy_out(session, "/tmp/in/.", path), "");
    assert_int_equal(access("tree/new", F_OK), 0);
    expect_failure(pinfold_session_copy_in(session, "tree", "x"), "request_invalid", "absolute");
}

static bool accepts(int port)
{
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    bool is_open = connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0;

    close(fd);
    return is_open;
}

static bool lists_port(struct pinfold_session *session, size_t index, int *host_port, int *port)
{
    JOB job = pinfold_session_send(session, "{\"op\": \"status\"}");
    RESULT status = pinfold_job_wait(job);

    return pinfold_result_get_published(status, index, host_port, port);
}

static void a_port_is_published_and_withdrawn(void **state)
{
    SESSION session = open_scratch();
    int opened = 0;
    int host_port, port;

    (void)state;
    expect_output(pinfold_session_publish(session, 3000, &opened), "");
    assert_true(opened > 0 && accepts(opened));
    assert_true(lists_port(session, 0, &host_port, &port));
    assert_true(host_port == opened && port == 3000);
    assert_false(lists_port(session, 1, &host_port, &port));
    expect_output(pinfold_session_withdraw(session, opened), "");
    assert_false(lists_port(session, 0, &host_port, &port));
}

static void snapshots_are_restored_and_forks_are_independent(void **state)
{
    struct pinfold_session *session = open_scratch();

    (void)state;
    expect_output(run_script(session, "echo 1 >f"), "");
    RESULT saved = pinfold_session_snapshot(session);
    const char *id = pinfold_result_get_snapshot(saved);
    expect_output(run_script(session, "echo 2 >f"), "");
    SESSION then = pinfold_session_fork(session, id);
    SESSION now = pinfold_session_fork(session, NULL);
    SESSION never = pinfold_session_fork(session, "absent");
    expect_output(pinfold_session_restore(session, id), "");
    expect_output(run_script(session, "cat f; echo 3 >f"), "1\n");
    pinfold_session_free(session);
    expect_output(run_script(then, "cat f"), "1\n");
    expect_output(run_script(now, "cat f"), "2\n");
    expect_part(pinfold_session_get_error(never), "absent");
    expect_output(pinfold_session_close(now), "");
    assert_non_null(pinfold_session_get_error(now));
}

static void events_come_in_order_beyond_a_window(void **state)
{
    SESSION session = open_scratch();
    char part[32];

    (void)state;
    assert_null(pinfold_session_next_event(session, 0));
    assert_int_equal(errno, ETIMEDOUT);
    for (int i = 0; i < 150; i++)
        expect_output(run_script(session, ":"), "");
    for (int i = 1; i <= 300; i++) {
        RESULT event = pinfold_session_next_event(session, PATIENCE_MS);
        assert_non_null(event);
        snprintf(part, sizeof(part), "{\"seq\": %d,", i);
        expect_part(pinfold_result_get_json(event), part);
        assert_int_equal(pinfold_result_get_status(event), PINFOLD_STATUS_OK);
    }
    expect_output(pinfold_session_close(session), "");
    assert_null(pinfold_session_next_event(session, -1));
    assert_int_equal(errno, ENODATA);
}

static void the_general_call_carries_a_terminal(void **state)
{
    SESSION session = open_scratch();
    JOB job = pinfold_session_send(
        session, "{\"argv\": [\"sh\", \"-c\", \"stty -echo; printf up; read a; stty size\"], "
                 "\"terminal\": true, \"stream\": true}");

    (void)state;
    expect_output(pinfold_job_next(job, PATIENCE_MS), "up");
    expect_failure(pinfold_job_send(job, "{\"op\": \"resize\", \"rows\": 5}"), "request_invalid",
                   "columns");
    expect_output(pinfold_job_send(job, "{\"op\": \"resize\", \"rows\": 5, \"columns\": 6}"), "");
    expect_output(pinfold_job_send(job, "{\"op\": \"input\", \"data\": \"\\n\", \"more\": true}"),
                  "");
    expect_output(pinfold_job_wait(job), "5 6\r\n");
    assert_null(pinfold_job_next(job, -1));
    assert_int_equal(errno, ENODATA);
}

static void a_bad_request_names_the_cause_and_the_session_goes_on(void **state)
{
    static const char *const CASES[][2] = {
        {NULL, "not a JSON object"},
        {"[]", "not a JSON object"},
        {"{", "expected"},
        {"{\"id\": 1}", "\"id\""},
        {"{\"op\": \"cancel\"}", "pinfold_job_send"},
        {"{\"cancel\": true}", "pinfold_job_send"},
        {"{\"op\": \"dance\"}", "must be one of"},
        {"{\"argv\": [\"a\"], \"colour\": 1}", "colour"},
    };
    SESSION session = open_scratch();

    (void)state;
    for (size_t i = 0; i < sizeof(CASES) / sizeof(*CASES); i++) {
        JOB job = pinfold_session_send(session, CASES[i][0]);
        expect_failure(pinfold_job_wait(job), "request_invalid", CASES[i][1]);
    }
    char *word = memset(test_calloc(32 * MIB + 1, 1), 'a', 32 * MIB);
    expect_failure(run_script(session, word), "request_invalid", "32 MiB");
    test_free(word);
    expect_failure(pinfold_session_run(session, NULL, NULL, NULL, NULL, NULL, 0), "usage",
                   "no command");
    expect_failure(pinfold_session_run(session, SHELL(":"), NULL, ARGV("A"), NULL, NULL, 0),
                   "usage", "NAME=VALUE");
    expect_failure(pinfold_session_run(session, SHELL(":"), NULL, NULL, "soon", "a", 1),
                   "request_invalid", "timeout");
    expect_failure(pinfold_session_write_file(session, "f", NULL, 1, -1), "usage", "NULL");
    expect_failure(pinfold_session_write_file(session, "f", "", 257 * MIB, -1), "usage", "256 MiB");
    expect_failure(pinfold_session_read_file(session, NULL), "request_invalid", "path");
    expect_failure(pinfold_session_apply(session, NULL, NULL, 4), "usage", "flag");
    expect_output(run_script(session, "echo on"), "on\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_command_has_its_own_settings_and_the_files_last),
        cmocka_unit_test(jobs_run_at_once_and_are_ended_one_by_one),
        cmocka_unit_test(a_file_larger_than_a_request_goes_in_and_out_exactly),
        cmocka_unit_test(endless_output_is_not_gathered_for_ever),
        cmocka_unit_test(output_that_nobody_takes_holds_back_only_its_command),
        cmocka_unit_test(trees_are_copied_in_and_out),
        cmocka_unit_test(a_port_is_published_and_withdrawn),
        cmocka_unit_test(snapshots_are_restored_and_forks_are_independent),
        cmocka_unit_test(events_come_in_order_beyond_a_window),
        cmocka_unit_test(the_general_call_carries_a_terminal),
        cmocka_unit_test(a_bad_request_names_the_cause_and_the_session_goes_on),
    };

    return cmocka_run_group_tests(tests, enter_directory, leave_directory);
}
