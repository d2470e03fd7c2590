/* How a session begins and ends, and how it fares in a host with threads and forks. */
#include "support.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define THREADS 6
#define ROUNDS 15

static pid_t find_server(struct pinfold_session *session)
{
    JOB job = pinfold_session_send(session, "{\"op\": \"status\"}");
    RESULT status = pinfold_job_wait(job);
    const char *key = strstr(pinfold_result_get_json(status), "\"pid\": ");

    return key ? (pid_t)strtol(key + strlen("\"pid\": "), NULL, 10) : 0;
}

static void expect_unopened(struct pinfold_session *session, const char *code)
{
    assert_non_null(pinfold_session_get_error(session));
    expect_refusal(run_script(session, ":"), code);
    expect_refusal(pinfold_session_close(session), code);
    assert_null(pinfold_session_next_event(session, -1));
    pinfold_session_free(session);
}

static void a_session_that_cannot_open_gives_the_cause_to_every_use(void **state)
{
    size_t before = count_descriptors();
    POLICY policy = pinfold_policy_new();

    (void)state;
    setenv("PINFOLD_BIN", "./absent", 1);
    expect_unopened(pinfold_session_open(policy), "pinfold_not_found");
    restore_program(state);
    pinfold_policy_add(policy, "read", "absent");
    expect_unopened(pinfold_session_open(policy), "path_not_found");
    expect_unopened(pinfold_session_open(NULL), "policy_invalid");
    expect_unopened(pinfold_session_attach(strrchr(directory(), '/') + 1), "session_not_found");
    expect_unopened(pinfold_session_attach(NULL), "usage");
    expect_error(run_script(NULL, ":"), PINFOLD_STATUS_ERROR, "setup_failed");
    assert_int_equal(count_descriptors(), before);
}

static void a_program_that_speaks_no_protocol_is_an_error(void **state)
{
    POLICY policy = pinfold_policy_new();

    (void)state;
    replace_program("echo broken >&2");
    SESSION silent = pinfold_session_open(policy);
    expect_part(pinfold_session_get_error(silent), "it said: broken");
    replace_program("echo nonsense; exec sleep 600");
    SESSION noisy = pinfold_session_open(policy);
    expect_part(pinfold_session_get_error(noisy), "malformed");
}

static void a_killed_session_fails_its_jobs_and_raises_no_sigpipe(void **state)
{
    SESSION session = open_scratch();
    JOB job = start_script(session, "sleep 600");
    pid_t server = find_server(session);
    siginfo_t info;

    (void)state;
    assert_true(server > 1 && kill(server, SIGKILL) == 0);
    assert_int_equal(waitid(P_PID, (id_t)server, &info, WEXITED), 0);
    expect_error(run_script(session, ":"), PINFOLD_STATUS_ERROR, "supervision_failed");
    expect_error(pinfold_job_wait(job), PINFOLD_STATUS_ERROR, "supervision_failed");
    assert_int_equal(pinfold_job_signal(job, SIGINT), -1);
}

static void closing_cancels_the_jobs_and_leaves_nothing(void **state)
{
    size_t before = count_descriptors();
    struct pinfold_session *session = open_scratch();
    struct pinfold_job *job = start_script(session, "sleep 600");

    (void)state;
    expect_output(pinfold_session_close(session), "");
    RESULT result = pinfold_job_wait(job);
    assert_int_equal(pinfold_result_get_status(result), PINFOLD_STATUS_CANCELLED);
    pinfold_job_free(job);
    pinfold_session_free(session);
    assert_int_equal(count_descriptors(), before);
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

static void a_named_session_outlives_free_but_not_close(void **state)
{
    const char *name = strrchr(directory(), '/') + 1;
    SESSION parent = open_scratch();
    char request[128];

    (void)state;
    snprintf(request, sizeof(request), "{\"op\": \"fork\", \"name\": \"%s\"}", name);
    JOB job = pinfold_session_send(parent, request);
    expect_output(pinfold_job_wait(job), "");
    pinfold_session_free(pinfold_session_attach(name));
    SESSION named = pinfold_session_attach(name);
    expect_output(pinfold_session_close(named), "");
    expect_unopened(pinfold_session_attach(name), "session_not_found");
}

/* Its own fork lives on, with copies of all its descriptors, until `hold` ends. */
static _Noreturn void be_caller(int report, int hold)
{
    struct pinfold_session *session = open_scratch();
    pid_t servers[] = {find_server(session), find_server(pinfold_session_fork(session, NULL))};

    if (fork() != 0 && write(report, servers, sizeof(servers)) < 0)
        _exit(1);
    _exit((int)read(hold, &(char){0}, 1));
}

static void a_session_and_its_fork_die_with_a_killed_caller(void **state)
{
    int report[2], hold[2], watched[2];
    pid_t servers[2];

    (void)state;
    assert_int_equal(pipe2(report, O_CLOEXEC) | pipe2(hold, O_CLOEXEC), 0);
    pid_t caller = fork();
    assert_true(caller >= 0);
    if (caller == 0) {
        close(hold[1]);
        be_caller(report[1], hold[0]);
    }
    close(report[1]);
    assert_int_equal(read(report[0], servers, sizeof(servers)), sizeof(servers));
    for (int i = 0; i < 2; i++)
        assert_true((watched[i] = (int)syscall(SYS_pidfd_open, servers[i], 0)) >= 0);
    assert_int_equal(kill(caller, SIGKILL), 0);
    assert_int_equal(waitpid(caller, NULL, 0), caller);
    for (int i = 0; i < 2; i++) {
        assert_true(await(watched[i], POLLIN));
        close(watched[i]);
        close(hold[i]);
    }
    close(report[0]);
}

static void a_fork_of_the_host_can_neither_use_nor_end_a_session(void **state)
{
    SESSION session = open_scratch();
    JOB job = start_script(session, "until [ -e go ]; do sleep 0.01; done");
    int status;

    (void)state;
    pid_t child = fork();
    if (child == 0) {
        enum pinfold_status found = pinfold_result_get_status(run_script(session, ":"));
        pinfold_job_free(job);
        pinfold_session_free(session);
        _exit(found != PINFOLD_STATUS_REFUSED);
    }
    assert_true(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    expect_output(run_script(session, "touch go"), "");
    expect_output(pinfold_job_wait(job), "");
}

/* The input is more than the socket holds. Returns NULL if every reply was its own. */
static void *echo_often(void *session)
{
    size_t size = 400000;
    char *text = calloc(size + 1, 1);
    bool is_right = text != NULL;

    for (int round = 0; is_right && round < ROUNDS; round++) {
        memset(text, 'a' + round, size);
        text[snprintf(text, size, "%d", gettid())] = ' ';
        RESULT result = pinfold_session_run(session, ARGV("cat"), NULL, NULL, NULL, text, size);
        is_right = strcmp(pinfold_result_get_stdout(result, NULL), text) == 0;
    }
    free(text);
    return is_right ? NULL : session;
}

static void *wait_for(void *job)
{
    return pinfold_job_wait(job);
}

static void threads_share_a_session_while_one_waits(void **state)
{
    SESSION session = open_scratch();
    JOB job = start_script(session, "sleep 600");
    pthread_t waiter, threads[THREADS];
    void *returned;

    (void)state;
    assert_int_equal(pthread_create(&waiter, NULL, wait_for, job), 0);
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, echo_often, session), 0);
    for (int i = 0; i < THREADS; i++)
        assert_true(pthread_join(threads[i], &returned) == 0 && !returned);
    assert_null(pinfold_job_next(job, 1));
    pinfold_job_cancel(job);
    assert_int_equal(pthread_join(waiter, &returned), 0);
    RESULT result = returned;
    assert_int_equal(pinfold_result_get_status(result), PINFOLD_STATUS_CANCELLED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_session_that_cannot_open_gives_the_cause_to_every_use,
                                  restore_program),
        cmocka_unit_test_teardown(a_program_that_speaks_no_protocol_is_an_error, restore_program),
        cmocka_unit_test(a_killed_session_fails_its_jobs_and_raises_no_sigpipe),
        cmocka_unit_test(closing_cancels_the_jobs_and_leaves_nothing),
        cmocka_unit_test(a_named_session_outlives_free_but_not_close),
        cmocka_unit_test(a_session_and_its_fork_die_with_a_killed_caller),
        cmocka_unit_test(a_fork_of_the_host_can_neither_use_nor_end_a_session),
        cmocka_unit_test(threads_share_a_session_while_one_waits),
    };

    return cmocka_run_group_tests(tests, enter_directory, leave_directory);
}
