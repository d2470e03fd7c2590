#include "frontend/cli/cli.h"

#include "policy/call.h"
#include "policy/options.h"
#include "runtime/answer.h"
#include "runtime/signals.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_SPOOLED ((size_t)256 << 20)

/* Early, while pinfold has nothing of its own at that number. */
static int open_answer(struct invocation *invocation, struct error *err)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0 ||
        (invocation->run.options.answer = fcntl(ends[0], F_DUPFD_CLOEXEC, ANSWER_FD + 1)) < 0 ||
        close(ends[0]) < 0 || dup3(ends[1], ANSWER_FD, 0) < 0 || close(ends[1]) < 0)
        return fail_setup(err, "cannot make a pipe for the answer");
    return option_apply_flag(&invocation->arguments.policy, option_by_flag("keep-fd"), "3", err);
}

/*
 * Node's pipes are sockets, and a tool could not open one as /dev/stdin. Through a descriptor for a
 * host file, even a read-only one, a tool could change the file's mode and times.
 */
static bool needs_spool(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 &&
           (S_ISSOCK(status.st_mode) || (S_ISREG(status.st_mode) && status.st_nlink > 0));
}

static int spool_parameters(struct error *err)
{
    char block[64 << 10];
    size_t total = 0;
    ssize_t size = -1;

    if (!needs_spool(STDIN_FILENO))
        return 0;
    OWNED_FD int copy = memfd_create("parameters", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    while (copy >= 0 && (size = read_all(STDIN_FILENO, block, sizeof(block))) > 0) {
        if ((total += (size_t)size) > MAX_SPOOLED)
            return fail(err, E_POLICY_TOO_LARGE, "the parameters are larger than 256 MiB");
        if (write_all(copy, block, (size_t)size) < 0)
            break;
    }
    if (copy < 0 || size != 0 || lseek(copy, 0, SEEK_SET) < 0 ||
        fcntl(copy, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) < 0 ||
        dup2(copy, STDIN_FILENO) < 0)
        return fail_setup(err, "cannot read the parameters");
    return 0;
}

static int prepare(struct invocation *invocation, struct strings *command)
{
    struct arguments *arguments = &invocation->arguments;
    struct error *err = &invocation->run.result.error;

    if (!arguments->call)
        return fail(err, E_USAGE, "--call FILE is missing");
    if (call_load(&arguments->policy, command, arguments->call, err) < 0)
        return -1;
    signals_hold(arguments->policy.forward_signals);
    if (open_answer(invocation, err) < 0 || spool_parameters(err) < 0)
        return -1;
    invocation->run.options.capture = true;
    return invocation_plan(invocation);
}

/* Only a tool that came to its own end has answered. */
static struct span take_answer(struct result *result, const struct strings *secrets)
{
    struct capture *captured = &result->output[STREAM_ANSWER];
    struct span answer = {captured->data, captured->size, false};
    enum status status = result->status;
    struct error err;

    if (status != STATUS_OK && status != STATUS_NONZERO && status != STATUS_SIGNALED)
        return span_of("null");
    if (answer_check(answer, &err) == 0 &&
        answer_redact(captured->data, captured->size, secrets, &err) == 0)
        return answer;
    result_fail_afterwards(result, &err);
    return span_of("null");
}

static int print_result(struct result *result, const struct strings *secrets)
{
    struct span answer = take_answer(result, secrets);
    OWNED_JSON json_t *object = result_to_json(result, true);

    fputc('{', stdout);
    if (json_dumpf(object, stdout, JSON_LINE | JSON_EMBED) < 0)
        return cli_finish_output(true);
    fputs(", \"answer\": ", stdout);
    answer_print(answer, stdout);
    puts("}");
    return cli_finish_output(false) ? EXIT_NOT_STARTED : result->exit_code;
}

int tool_main(struct invocation *invocation, bool failed)
{
    struct strings command = {0};

    if (failed || prepare(invocation, &command) < 0)
        result_fail(&invocation->run.result);
    else
        run_command(&invocation->run, (char *const *)command.items);
    return print_result(&invocation->run.result, &invocation->run.sandbox.plan.secrets);
}
