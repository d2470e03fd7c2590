/* A program of its own, since it stands in for posix_spawn: a number cannot be reused on demand. */
#include "support.h"

#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t stranger;

/* As if the host had reaped pinfold, and its number had gone to another thread's child. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                const posix_spawnattr_t *attributes, char *const argv[], char *const environment[])
{
    (void)path, (void)actions, (void)attributes, (void)argv, (void)environment;
    *pid = stranger;
    return 0;
}

static void *spawn_and_free(void *unused)
{
    POLICY policy = pinfold_policy_new();

    pinfold_process_free(pinfold_spawn(policy, ARGV("true")));
    return unused;
}

static void another_threads_child_is_neither_killed_nor_reaped(void **state)
{
    pthread_t thread;
    int status = 0;

    (void)state;
    stranger = fork();
    assert_true(stranger >= 0);
    if (stranger == 0) {
        sleep(PATIENCE_MS / 1000);
        _exit(0);
    }
    assert_int_equal(pthread_create(&thread, NULL, spawn_and_free, NULL), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_int_equal(waitpid(stranger, &status, WNOHANG), 0);
    assert_int_equal(kill(stranger, SIGUSR1), 0);
    assert_int_equal(waitpid(stranger, &status, 0), stranger);
    assert_int_equal(WTERMSIG(status), SIGUSR1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(another_threads_child_is_neither_killed_nor_reaped),
    };

    return cmocka_run_group_tests(tests, enter_directory, leave_directory);
}
