#include "frontend/lib/result.h"

#include "base/base64.h"
#include "frontend/lib/request.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define EXIT_NOT_STARTED 125

/* Safe on a terminal, and with numbers as pinfold wrote them. */
#define AS_PRINTED (JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15))

struct captured {
    const char *data; /* NULL if the stream was not captured */
    size_t size;
};

/* Its strings lie in its document or its arena. */
struct pinfold_result {
    struct arena arena;
    const char *json;
    json_t *document; /* the same without the answer */
    const char *answer;
    enum pinfold_status status;
    int exit_code;
    const char *code;
    const char *message;
    const char *hint;
    struct captured output;
    struct captured errors;
};

static const char *string_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static int read_stream(struct pinfold_result *result, const char *key, const char *exact_key,
                       struct captured *stream)
{
    const json_t *text = json_object_get(result->document, key);
    const char *encoded = string_at(result->document, exact_key);

    *stream = (struct captured){json_string_value(text), json_string_length(text)};
    if (!encoded)
        return 0;
    char *bytes = arena_alloc(&result->arena, strlen(encoded) + 1, 1);
    ssize_t size = bytes ? base64_decode(encoded, bytes) : -1;
    *stream = (struct captured){bytes, (size_t)size};
    return size < 0 ? -1 : 0;
}

static int read_outcome(struct pinfold_result *result)
{
    const char *status = string_at(result->document, "status");
    const json_t *exit_code = json_object_get(result->document, "exit_code");

    if (!status || !json_is_integer(exit_code))
        return -1;
    /* A status that only a newer pinfold knows counts as an error. */
    while (result->status < PINFOLD_STATUS_ERROR &&
           strcmp(status, pinfold_status_get_name(result->status)) != 0)
        result->status++;
    result->exit_code = (int)json_integer_value(exit_code);
    if (read_stream(result, "stdout", "stdout_base64", &result->output) < 0)
        return -1;
    return read_stream(result, "stderr", "stderr_base64", &result->errors);
}

static enum pinfold_status status_of_code(enum error_code code)
{
    return code == E_NONE || code_info(code)->is_failure ? PINFOLD_STATUS_ERROR
                                                         : PINFOLD_STATUS_REFUSED;
}

/* For what is no result, such as findings: the status that matches the command's exit status. */
static void derive_status(struct pinfold_result *result, const json_t *probes)
{
    if (result->code) {
        result->status = status_of_code(code_from_name(result->code));
        result->exit_code = EXIT_NOT_STARTED;
        return;
    }
    for (size_t i = 0; i < json_array_size(probes); i++) {
        const char *state = string_at(json_array_get(probes, i), "state");
        if (!state || (strcmp(state, "proved") != 0 && strcmp(state, "unsupported") != 0)) {
            result->status = PINFOLD_STATUS_NONZERO;
            result->exit_code = 1;
        }
    }
}

/*
 * Parses all but a tool's answer, which may hold what Jansson cannot. The first match is the key:
 * in a string the quotes would be escaped, and only the answer has keys of the tool's choosing.
 */
static json_t *parse_without_answer(struct pinfold_result *result, char *text, size_t size)
{
    static const char KEY[] = ", \"answer\": ";
    char *key = strstr(text, KEY);

    if (!key || text[size - 1] != '}')
        return json_loadb(text, size, JSON_ALLOW_NUL, NULL);
    char *answer = arena_copy(&result->arena, key + strlen(KEY));
    if (!answer)
        return NULL;
    answer[strlen(answer) - 1] = '\0';
    result->answer = answer;
    *key = '}';
    json_t *document = json_loadb(text, (size_t)(key - text) + 1, JSON_ALLOW_NUL, NULL);
    *key = KEY[0];
    return document;
}

/* `text` lies in the result's arena. */
static int parse(struct pinfold_result *result, enum operation operation, char *text)
{
    size_t size = strlen(text);

    result->json = text;
    result->document = operation == OPERATION_TOOL ? parse_without_answer(result, text, size)
                                                   : json_loadb(text, size, JSON_ALLOW_NUL, NULL);
    const json_t *error = json_object_get(result->document, "error");
    const json_t *probes = json_object_get(result->document, "probes");
    result->code = string_at(error, "code");
    result->message = string_at(error, "message");
    result->hint = string_at(error, "hint");
    if (operation == OPERATION_PLAN && json_is_array(json_object_get(result->document, "entries")))
        return 0;
    bool is_bare = (operation == OPERATION_STAGE || operation == OPERATION_SESSION) &&
                   result->document && !json_object_get(result->document, "exit_code");
    if (is_bare || (operation == OPERATION_PROBE && json_is_array(probes))) {
        derive_status(result, probes);
        return 0;
    }
    return read_outcome(result);
}

static int load(struct pinfold_result *result, enum operation operation, int fd, struct error *err)
{
    struct stat status;

    if (fstat(fd, &status) < 0)
        return fail_errno(err, E_SUPERVISION_FAILED, "cannot read pinfold's result");
    size_t size = (size_t)status.st_size;
    if (size == 0)
        return fail(err, E_SUPERVISION_FAILED, "pinfold ended without a result");
    char *text = arena_alloc(&result->arena, size, 1);
    /* Unlike a read, this leaves alone the offset, which other threads and forks share. */
    void *view = text ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) : MAP_FAILED;
    if (view == MAP_FAILED)
        return fail_errno(err, E_SUPERVISION_FAILED, "cannot read pinfold's result");
    memcpy(text, view, size);
    munmap(view, size);
    bool is_whole = text[size - 1] == '\n';
    text[size - 1] = '\0';
    if (!is_whole || parse(result, operation, text) < 0)
        return fail(err, E_SUPERVISION_FAILED, "pinfold's result is cut short or malformed");
    return 0;
}

struct pinfold_result *result_read(enum operation operation, int fd, struct error *err)
{
    struct pinfold_result *result = calloc(1, sizeof(*result));

    if (!result)
        error_set(err, E_SUPERVISION_FAILED, "out of memory for pinfold's result");
    else if (load(result, operation, fd, err) == 0)
        return result;
    pinfold_result_free(result);
    return NULL;
}

static json_t *outcome_to_json(enum operation operation, const struct error *err)
{
    /* clang-format off */
    OWNED_JSON json_t *object = json_pack(
        "{si ss si so sn sb ss s{sf sf si si ss} s[] s[] s[] si s[] si s[] so s[]}",
        "version", 1,
        "status", pinfold_status_get_name(err ? status_of_code(err->code) : PINFOLD_STATUS_CANCELLED),
        "exit_code", err ? EXIT_NOT_STARTED : 128 + SIGTERM,
        "signal", err ? json_null() : json_integer(SIGTERM),
        "limit",
        "truncated", false,
        "backend", "namespace",
        "usage", "wall_ms", 0.0, "cpu_ms", 0.0, "max_rss_kb", 0,
            "peak_memory_kb", 0, "peak_memory_source", "largest_process",
        "enforced", "not_enforced", "denials", "denials_omitted", 0,
        "changes", "changes_omitted", 0, "warnings",
        "error", err ? json_from_error(err) : json_null(), "published");
    /* clang-format on */
    OWNED_JSON json_t *streams = json_pack("{ss si ss si}", "stdout", "", "stdout_omitted", 0,
                                           "stderr", "", "stderr_omitted", 0);

    if ((operation != OPERATION_SPAWN && json_object_update(object, streams) < 0) ||
        (operation == OPERATION_TOOL && json_object_set_new(object, "answer", json_null()) < 0))
        return NULL;
    return json_incref(object);
}

static struct pinfold_result *from_object(enum operation operation, const json_t *object)
{
    struct pinfold_result *result = calloc(1, sizeof(*result));
    char *text = result ? json_to_text(object, AS_PRINTED, &result->arena) : NULL;

    if (text && parse(result, operation, text) == 0)
        return result;
    pinfold_result_free(result);
    return result_out_of_memory();
}

struct pinfold_result *result_make(enum operation operation, const struct error *err)
{
    OWNED_JSON json_t *object = outcome_to_json(operation, err);

    return from_object(operation, object);
}

static int replace_stream(struct arena *arena, struct captured *stream, struct span bytes)
{
    char *copy = bytes.size > 0 ? arena_alloc(arena, bytes.size + 1, 1) : NULL;

    if (copy)
        *stream = (struct captured){memcpy(copy, bytes.data, bytes.size), bytes.size};
    return copy || bytes.size == 0 ? 0 : -1;
}

struct pinfold_result *result_of_line(const json_t *line, struct span output, struct span errors)
{
    struct pinfold_result *result = from_object(OPERATION_SESSION, line);

    if (result == result_out_of_memory() ||
        (replace_stream(&result->arena, &result->output, output) == 0 &&
         replace_stream(&result->arena, &result->errors, errors) == 0))
        return result;
    pinfold_result_free(result);
    return result_out_of_memory();
}

struct pinfold_result *result_out_of_memory(void)
{
    static struct pinfold_result shared = {
        .status = PINFOLD_STATUS_ERROR,
        .exit_code = EXIT_NOT_STARTED,
        .code = "supervision_failed",
        .message = "out of memory",
        .hint = "free some memory",
        .json = "{\"version\": 1, \"status\": \"error\", \"exit_code\": 125, \"error\": {\"code\": "
                "\"supervision_failed\", \"message\": \"out of memory\", \"hint\": \"free some "
                "memory\"}}",
    };

    return &shared;
}

void pinfold_result_free(struct pinfold_result *result)
{
    if (!result || result == result_out_of_memory())
        return;
    json_decref(result->document);
    arena_release(&result->arena);
    free(result);
}

const char *pinfold_status_get_name(enum pinfold_status status)
{
    static const char *const NAMES[] = {
        [PINFOLD_STATUS_OK] = "ok",
        [PINFOLD_STATUS_NONZERO] = "nonzero",
        [PINFOLD_STATUS_SIGNALED] = "signaled",
        [PINFOLD_STATUS_TIMEOUT] = "timeout",
        [PINFOLD_STATUS_CANCELLED] = "cancelled",
        [PINFOLD_STATUS_LIMIT] = "limit",
        [PINFOLD_STATUS_REFUSED] = "refused",
        [PINFOLD_STATUS_ERROR] = "error",
    };

    return (size_t)status < COUNT_OF(NAMES) ? NAMES[status] : NULL;
}

enum pinfold_status pinfold_result_get_status(const struct pinfold_result *result)
{
    return result->status;
}

int pinfold_result_get_exit_code(const struct pinfold_result *result)
{
    return result->exit_code;
}

int pinfold_result_get_signal(const struct pinfold_result *result)
{
    return (int)json_integer_value(json_object_get(result->document, "signal"));
}

const char *pinfold_result_get_limit(const struct pinfold_result *result)
{
    return string_at(result->document, "limit");
}

const char *pinfold_result_get_error_code(const struct pinfold_result *result)
{
    return result->code;
}

const char *pinfold_result_get_error_message(const struct pinfold_result *result)
{
    return result->message;
}

const char *pinfold_result_get_error_hint(const struct pinfold_result *result)
{
    return result->hint;
}

static const char *bytes_of(const struct captured *stream, size_t *size)
{
    if (size)
        *size = stream->size;
    return stream->data ? stream->data : "";
}

const char *pinfold_result_get_stdout(const struct pinfold_result *result, size_t *size)
{
    return bytes_of(&result->output, size);
}

const char *pinfold_result_get_stderr(const struct pinfold_result *result, size_t *size)
{
    return bytes_of(&result->errors, size);
}

bool pinfold_result_is_truncated(const struct pinfold_result *result)
{
    return json_is_true(json_object_get(result->document, "truncated"));
}

const char *pinfold_result_get_answer(const struct pinfold_result *result)
{
    enum pinfold_status status = result->status;
    bool ended_itself = status == PINFOLD_STATUS_OK || status == PINFOLD_STATUS_NONZERO ||
                        status == PINFOLD_STATUS_SIGNALED;

    /* The JSON has null for no answer too, but then the call has an error or was cut short. */
    if (result->answer && strcmp(result->answer, "null") == 0 && (result->code || !ended_itself))
        return NULL;
    return result->answer;
}

bool pinfold_result_get_published(const struct pinfold_result *result, size_t index, int *host_port,
                                  int *port)
{
    json_t *item = json_array_get(json_object_get(result->document, "published"), index);

    return item && json_unpack(item, "{si si}", "host_port", host_port, "port", port) == 0;
}

const char *pinfold_result_get_snapshot(const struct pinfold_result *result)
{
    return string_at(result->document, "snapshot");
}

int pinfold_result_get_errno(const struct pinfold_result *result)
{
    return (int)json_integer_value(json_object_get(result->document, "errno"));
}

const char *pinfold_result_get_json(const struct pinfold_result *result)
{
    return result->json;
}
