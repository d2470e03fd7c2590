#include "support.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char own_directory[] = "/tmp/pinfold-library-XXXXXX";
static char real_program[PATH_MAX];

void drop_policy(struct pinfold_policy **policy)
{
    pinfold_policy_free(*policy);
}

void drop_call(struct pinfold_call **call)
{
    pinfold_call_free(*call);
}

void drop_process(struct pinfold_process **process)
{
    pinfold_process_free(*process);
}

void drop_session(struct pinfold_session **session)
{
    pinfold_session_free(*session);
}

void drop_job(struct pinfold_job **job)
{
    pinfold_job_free(*job);
}

void drop_result(struct pinfold_result **result)
{
    pinfold_result_free(*result);
}

void expect_outcome(const struct pinfold_result *result, enum pinfold_status status, int exit_code,
                    const char *code)
{
    const char *found = pinfold_result_get_error_code(result);

    if (pinfold_result_get_status(result) != status ||
        pinfold_result_get_exit_code(result) != exit_code ||
        strcmp(found ? found : "", code ? code : "") != 0)
        fail_msg("expected %s, %d, %s: %s", pinfold_status_get_name(status), exit_code,
                 code ? code : "no error", pinfold_result_get_json(result));
}

void expect_output(struct pinfold_result *result, const char *output)
{
    expect_outcome(result, PINFOLD_STATUS_OK, 0, NULL);
    assert_string_equal(pinfold_result_get_stdout(result, NULL), output);
    pinfold_result_free(result);
}

void expect_error(struct pinfold_result *result, enum pinfold_status status, const char *code)
{
    expect_outcome(result, status, 125, code);
    assert_true(strlen(pinfold_result_get_error_message(result)) > 0);
    assert_true(strlen(pinfold_result_get_error_hint(result)) > 0);
    assert_null(pinfold_result_get_answer(result));
    pinfold_result_free(result);
}

void expect_refusal(struct pinfold_result *result, const char *code)
{
    expect_error(result, PINFOLD_STATUS_REFUSED, code);
}

void expect_part(const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        fail_msg("\"%s\" is not in: %s", part, text ? text : "NULL");
}

bool await(int fd, short events)
{
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){fd, events}, 1, PATIENCE_MS)) == 1;
}

const char *read_stream(const struct pinfold_process *process, enum pinfold_stream stream,
                        size_t size)
{
    static char text[4096];
    size_t length = 0;

    size = size < sizeof(text) ? size : sizeof(text) - 1;
    while (length < size) {
        assert_true(await(pinfold_process_get_stream_fd(process, stream), POLLIN));
        ssize_t done = pinfold_process_read(process, stream, text + length, size - length);
        assert_true(done >= 0);
        if (done <= 0)
            break;
        length += (size_t)done;
    }
    text[length] = '\0';
    return text;
}

struct pinfold_process *spawn_until_up(const struct pinfold_policy *policy, const char *script)
{
    struct pinfold_process *process = pinfold_spawn(policy, SHELL(script));

    assert_string_equal(read_stream(process, PINFOLD_STDOUT, 3), "up\n");
    return process;
}

struct pinfold_session *open_scratch(void)
{
    POLICY policy = pinfold_policy_new();

    return pinfold_session_open(policy);
}

struct pinfold_job *start_script(struct pinfold_session *session, const char *script)
{
    return pinfold_session_start(session, SHELL(script), NULL, NULL, NULL, NULL, 0);
}

struct pinfold_result *run_script(struct pinfold_session *session, const char *script)
{
    return pinfold_session_run(session, SHELL(script), NULL, NULL, "1m", NULL, 0);
}

size_t count_descriptors(void)
{
    DIR *list = opendir("/proc/self/fd");
    size_t count = 0;

    if (!list)
        abort();
    while (readdir(list))
        count++;
    closedir(list);
    return count;
}

int enter_directory(void **state)
{
    const char *program = getenv("PINFOLD_BIN");

    (void)state;
    if (!program || !realpath(program, real_program) || !mkdtemp(own_directory))
        return -1;
    return restore_program(state) < 0 ? -1 : chdir(own_directory);
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status;
    (void)type;
    (void)place;
    return remove(path);
}

int leave_directory(void **state)
{
    (void)state;
    return nftw(own_directory, remove_one, 16, FTW_DEPTH | FTW_PHYS);
}

int restore_program(void **state)
{
    (void)state;
    return setenv("PINFOLD_BIN", real_program, 1);
}

const char *directory(void)
{
    return own_directory;
}

void write_file(const char *path, const char *text, mode_t mode)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);

    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
    close(fd);
}

void replace_program(const char *script)
{
    char text[1024];

    snprintf(text, sizeof(text), "#!/bin/sh\n%s\n", script);
    write_file("stand-in", text, 0700);
    setenv("PINFOLD_BIN", "./stand-in", 1);
}
