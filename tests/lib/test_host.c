/* Hosts with awkward habits. */
#include "support.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static struct pinfold_result *run(const char *script)
{
    POLICY policy = pinfold_policy_new();

    return pinfold_run(policy, SHELL(script), "in", 2);
}

static void expect_normal_service(void)
{
    POLICY policy = pinfold_policy_new();
    RESULT result = run("cat; exit 3");
    PROCESS process = spawn_until_up(policy, "echo up; sleep 60");

    expect_outcome(result, PINFOLD_STATUS_NONZERO, 3, NULL);
    assert_string_equal(pinfold_result_get_stdout(result, NULL), "in");
    pinfold_process_cancel(process);
    RESULT cancelled = pinfold_process_wait(process);
    expect_outcome(cancelled, PINFOLD_STATUS_CANCELLED, 128 + SIGTERM, NULL);
}

/* Forks. A failed assertion in the copy ends it, instead of going on to the other tests. */
static pid_t fork_host(void)
{
    pid_t pid = fork();

    assert_true(pid >= 0);
    if (pid == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        alarm(120);
    }
    return pid;
}

static void in_own_process(void (*host)(void))
{
    pid_t pid = fork_host();
    int status;

    if (pid == 0) {
        host();
        _exit(0);
    }
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(status, 0);
}

static void close_streams(void)
{
    POLICY policy = pinfold_policy_new();

    for (int fd = 0; fd <= 2; fd++)
        close(fd);
    expect_normal_service();
    PROCESS process = spawn_until_up(policy, "echo up; cat");
    for (int fd = 0; fd <= 2; fd++)
        assert_int_equal(fcntl(fd, F_GETFD), -1);
}

static void closed_streams_stay_closed(void **state)
{
    (void)state;
    in_own_process(close_streams);
}

static void shun_signals(void)
{
    sigset_t all;

    sigfillset(&all);
    sigdelset(&all, SIGALRM);
    sigprocmask(SIG_BLOCK, &all, NULL);
    signal(SIGCHLD, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    expect_normal_service();
    replace_program("kill -TERM $$; echo '{\"status\": \"ok\", \"exit_code\": 0}'");
    expect_error(run("true"), PINFOLD_STATUS_ERROR, "supervision_failed");
}

static void blocked_and_ignored_signals_change_nothing(void **state)
{
    (void)state;
    in_own_process(shun_signals);
}

static void reap(int number)
{
    (void)number;
    while (waitpid(-1, NULL, WNOHANG) > 0)
        ;
}

static void *reap_always(void *stop)
{
    while (!*(atomic_bool *)stop)
        if (waitpid(-1, NULL, 0) < 0)
            usleep(100);
    return NULL;
}

static void reap_and_interrupt(void)
{
    struct sigaction action = {.sa_handler = reap};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
    atomic_bool stop = false;
    pthread_t reaper;
    timer_t timer;

    pthread_create(&reaper, NULL, reap_always, &stop);
    for (int i = 0; i < 3; i++)
        expect_normal_service();
    stop = true;
    pthread_join(reaper, NULL);

    sigaction(SIGCHLD, &action, NULL);
    sigaction(SIGUSR1, &action, NULL);
    timer_create(CLOCK_MONOTONIC, &event, &timer);
    timer_settime(timer, 0, &(struct itimerspec){{0, 500000}, {0, 500000}}, NULL);
    for (int i = 0; i < 3; i++)
        expect_normal_service();
}

static void a_host_that_reaps_and_interrupts_still_gets_results(void **state)
{
    (void)state;
    in_own_process(reap_and_interrupt);
}

static void other_children_are_left_to_the_host(void **state)
{
    pid_t other = fork_host();
    siginfo_t info;

    (void)state;
    if (other == 0)
        _exit(0);
    assert_int_equal(waitid(P_PID, (id_t)other, &info, WEXITED | WNOWAIT), 0);
    expect_normal_service();
    assert_int_equal(waitpid(-1, NULL, WNOHANG), other);
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

static void no_descriptor_crosses_over(void **state)
{
    POLICY policy = pinfold_policy_new();
    bool was_open[64];

    (void)state;
    assert_int_equal(dup2(STDERR_FILENO, 40), 40);
    for (int fd = 0; fd < 64; fd++)
        was_open[fd] = fcntl(fd, F_GETFD) >= 0;
    PROCESS process = spawn_until_up(policy, "echo up; cat");
    for (int fd = 0; fd < 64; fd++)
        assert_true(was_open[fd] || fcntl(fd, F_GETFD) != 0);
    replace_program("test -e /dev/fd/3 && ! test -e /dev/fd/40 && "
                    "echo '{\"status\": \"ok\", \"exit_code\": 0}'");
    expect_output(run("true"), "");
    close(40);
}

static void lower_limits(void)
{
    size_t before = count_descriptors();
    struct rlimit usual;
    int failures = 0;

    getrlimit(RLIMIT_NOFILE, &usual);
    for (rlim_t most = 3; most < 24; most++) {
        POLICY policy = pinfold_policy_new();
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, usual.rlim_max});
        struct pinfold_process *process = pinfold_spawn(policy, ARGV("true"));
        setrlimit(RLIMIT_NOFILE, &usual);
        RESULT result = pinfold_process_wait(process);
        pinfold_process_free(process);
        failures += pinfold_result_get_status(result) != PINFOLD_STATUS_OK;
        assert_int_equal(count_descriptors(), before);
    }
    assert_true(failures >= 10);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1, 1});
    expect_error(run("true"), PINFOLD_STATUS_ERROR, "setup_failed");
}

static void shortages_are_results_and_leak_nothing(void **state)
{
    (void)state;
    in_own_process(lower_limits);
}

static void a_fork_neither_holds_up_nor_ends_a_run(void **state)
{
    POLICY policy = pinfold_policy_new();
    PROCESS process = spawn_until_up(policy, "echo up; cat");
    pid_t freer = fork_host();

    (void)state;
    if (freer == 0) {
        pinfold_process_free(process);
        _exit(0);
    }
    assert_int_equal(waitpid(freer, NULL, 0), freer);
    pid_t holder = fork_host();
    if (holder == 0)
        _exit(pause());
    pinfold_process_end_input(process);
    bool ended = await(pinfold_process_get_fd(process), POLLIN);
    kill(holder, SIGKILL);
    waitpid(holder, NULL, 0);
    assert_true(ended);
    expect_output(pinfold_process_wait(process), "");
}

static void *spawn_cat(void *policy)
{
    return spawn_until_up(policy, "echo up; cat");
}

static void a_run_outlives_the_thread_that_started_it(void **state)
{
    POLICY policy = pinfold_policy_new();
    pthread_t thread;
    void *started;

    (void)state;
    pthread_create(&thread, NULL, spawn_cat, policy);
    pthread_join(thread, &started);
    PROCESS process = started;
    assert_int_equal(pinfold_process_write(process, "alive", 5), 5);
    assert_string_equal(read_stream(process, PINFOLD_STDOUT, 5), "alive");
    pinfold_process_end_input(process);
    expect_output(pinfold_process_wait(process), "");
}

/* Its fork keeps all its descriptors open, until the test closes the other end of `lifeline`. */
static void host_until_killed(const int lifeline[2])
{
    POLICY policy = pinfold_policy_new();
    char byte;

    close(lifeline[1]);
    pinfold_policy_set(policy, "workspace", directory());
    (void)spawn_until_up(policy, "exec 5>fifo; trap '' TERM; setsid sleep 300 & echo up; wait");
    if (fork_host() == 0)
        _exit((int)read(lifeline[0], &byte, 1));
    raise(SIGSTOP);
    _exit(1);
}

static void runs_die_with_a_killed_host(void **state)
{
    int lifeline[2];
    int status;

    (void)state;
    assert_int_equal(mkfifo("fifo", 0600), 0);
    int fifo = open("fifo", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    assert_int_equal(pipe2(lifeline, O_CLOEXEC), 0);
    pid_t host = fork_host();
    if (host == 0)
        host_until_killed(lifeline);
    assert_int_equal(waitpid(host, &status, WUNTRACED), host);
    assert_true(WIFSTOPPED(status));
    int early = poll(&(struct pollfd){fifo, POLLIN}, 1, 0);
    kill(host, SIGKILL);
    assert_int_equal(early, 0);
    assert_true(await(fifo, POLLHUP));
    waitpid(host, NULL, 0);
    close(fifo);
    close(lifeline[0]);
    close(lifeline[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(closed_streams_stay_closed),
        cmocka_unit_test(blocked_and_ignored_signals_change_nothing),
        cmocka_unit_test(a_host_that_reaps_and_interrupts_still_gets_results),
        cmocka_unit_test(other_children_are_left_to_the_host),
        cmocka_unit_test_teardown(no_descriptor_crosses_over, restore_program),
        cmocka_unit_test(shortages_are_results_and_leak_nothing),
        cmocka_unit_test(a_fork_neither_holds_up_nor_ends_a_run),
        cmocka_unit_test(a_run_outlives_the_thread_that_started_it),
        cmocka_unit_test(runs_die_with_a_killed_host),
    };

    return cmocka_run_group_tests(tests, enter_directory, leave_directory);
}
