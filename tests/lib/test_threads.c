#include "support.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define RUNNERS 8
#define RUNS_EACH 200
#define ALLOCATORS 2

struct load {
    const struct pinfold_policy *policy;
    atomic_int started;
    atomic_int correct;
    atomic_bool stop;
};

static void *allocate(void *context)
{
    struct load *load = context;
    void *volatile blocks[64];

    for (size_t round = 0; !load->stop; round++) {
        for (size_t i = 0; i < 64; i++)
            blocks[i] = malloc(1 + (round * 131 + i * 977) % 8192);
        for (size_t i = 0; i < 64; i++)
            free(blocks[i]);
        usleep(2000);
    }
    return NULL;
}

/* Each run echoes its own number, so that results which cross between threads are noticed. */
static void *run_many(void *context)
{
    struct load *load = context;

    for (int i = 0; i < RUNS_EACH; i++) {
        char number[16];
        snprintf(number, sizeof(number), "%d", load->started++);
        RESULT result = pinfold_run(load->policy, ARGV("cat"), number, strlen(number));
        if (pinfold_result_get_status(result) != PINFOLD_STATUS_OK ||
            strcmp(pinfold_result_get_stdout(result, NULL), number) != 0) {
            fprintf(stderr, "run %s: %s\n", number, pinfold_result_get_json(result));
            break;
        }
        load->correct++;
    }
    return NULL;
}

static void threads_share_a_policy_while_others_allocate(void **state)
{
    POLICY policy = pinfold_policy_new();
    struct load load = {.policy = policy};
    pthread_t threads[RUNNERS + ALLOCATORS];
    size_t descriptors = count_descriptors();

    (void)state;
    for (int i = 0; i < RUNNERS + ALLOCATORS; i++)
        assert_int_equal(
            pthread_create(&threads[i], NULL, i < RUNNERS ? run_many : allocate, &load), 0);
    for (int i = 0; i < RUNNERS + ALLOCATORS; i++) {
        load.stop = i >= RUNNERS;
        pthread_join(threads[i], NULL);
    }
    assert_int_equal(load.correct, RUNNERS * RUNS_EACH);
    assert_int_equal(count_descriptors(), descriptors);
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_share_a_policy_while_others_allocate),
    };
    /* The library is under test, and a sanitized pinfold takes over three times as long. */
    const char *quicker = getenv("PINFOLD_UNSANITIZED_BIN");

    if (quicker)
        setenv("PINFOLD_BIN", quicker, 1);
    return cmocka_run_group_tests(tests, enter_directory, leave_directory);
}
