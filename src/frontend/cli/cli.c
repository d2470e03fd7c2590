#include "frontend/cli/cli.h"

#include "base/io.h"
#include "base/text.h"

void cli_print_error(const struct error *err)
{
    const char *code = code_info(err->code)->name;

    fputs("pinfold: ", stderr);
    print_escaped(stderr, err->message);
    fprintf(stderr, " [%s]\n  hint: ", code);
    if (err->hint[0])
        print_escaped(stderr, err->hint);
    else
        fprintf(stderr, "see `pinfold explain %s`", code);
    fputc('\n', stderr);
}

int cli_refuse(const struct error *err, bool json)
{
    struct result result = {.error = *err};

    result_fail(&result);
    OWNED_JSON json_t *object = json ? result_to_json(&result, true) : NULL;
    if (!json || json_print_line(stdout, object) < 0)
        cli_print_error(err);
    return result.exit_code;
}

int cli_finish_output(bool failed)
{
    struct error err;

    if (!failed && fflush(stdout) == 0 && !ferror(stdout))
        return 0;
    error_set_errno(&err, E_REPORT_FAILED, "cannot write to standard output");
    cli_print_error(&err);
    return EXIT_NOT_STARTED;
}

int cli_print_json(json_t *object, int status)
{
    OWNED_JSON json_t *taken = object;

    return cli_finish_output(json_print_line(stdout, taken) < 0) ? EXIT_NOT_STARTED : status;
}

void cli_note(const char *format, ...)
{
    OWNED_MEMORY char *line = NULL;
    va_list args;

    va_start(args, format);
    if (vasprintf(&line, format, args) < 0)
        line = NULL;
    va_end(args);
    print_escaped(stderr, line ? line : "pinfold: out of memory");
    fputc('\n', stderr);
}
