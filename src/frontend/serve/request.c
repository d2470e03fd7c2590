#include "frontend/serve/request.h"

#include "base/base64.h"
#include "policy/document.h"
#include "policy/variables.h"

#include <string.h>

static int read_id(struct request *request, const json_t *id, struct error *err)
{
    char text[REQUEST_MAX_ID + 1] = "";

    if (!json_is_string(id) && !json_is_integer(id))
        return fail(err, E_REQUEST_INVALID,
                    "a request needs an \"id\": a string or a whole number");
    size_t size = json_dumpb(id, text, REQUEST_MAX_ID, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    if (size > REQUEST_MAX_ID)
        return fail(err, E_REQUEST_INVALID, "the id is longer than %d bytes", REQUEST_MAX_ID);
    const char *copy = size ? arena_copy(&request->own.arena, text) : NULL;
    request->id = copy ? copy : request->id;
    return copy ? 0 : fail_memory(err);
}

/* Unlike other strings, it may hold NUL. */
static int read_input(struct reader *reader, struct request *request, const json_t *value)
{
    const json_t *encoded = json_object_size(value) == 1 ? json_object_get(value, "base64") : NULL;
    const json_t *string = encoded ? encoded : value;

    if (!json_is_string(string))
        return reader_wrong_type(reader, "a string", string);
    const char *text = json_string_value(string);
    ssize_t size = (ssize_t)json_string_length(string);
    char *data = arena_alloc(&request->own.arena, (size_t)size + 1, 1);
    if (!data)
        return fail_memory(reader->err);
    if (!encoded)
        memcpy(data, text, (size_t)size);
    else if (strlen(text) != (size_t)size || (size = base64_decode(text, data)) < 0)
        return fail(reader->err, E_REQUEST_INVALID, "not valid base64");
    request->input = (struct span){data, (size_t)size, false};
    return 0;
}

static int read_value(struct reader *reader, const char *name, json_t *value)
{
    struct request *request = reader->context;

    if (strcmp(name, "argv") == 0)
        return reader_words(reader, value, &request->command.argv);
    if (strcmp(name, "stdin") == 0)
        return read_input(reader, request, value);
    if (strcmp(name, "env") == 0)
        return reader_option(reader, option_by_key("env"), value);
    if (strcmp(name, "timeout") == 0)
        return reader_option(reader, option_by_key("limits.timeout"), value);
    if (strcmp(name, "cancel") == 0)
        return (request->cancels = json_is_true(value)) ? 0
                                                        : reader_wrong_type(reader, "true", value);
    if (strcmp(name, "id") == 0)
        return 0;
    return fail(reader->err, E_REQUEST_INVALID,
                "unknown key; a request has id, argv, stdin, env and timeout");
}

static int read_member(struct reader *reader, const char *name, json_t *value)
{
    return read_value(reader, name, value) < 0 ? fail_context(reader->err, "\"%.200s\"", name) : 0;
}

static int check_against_policy(struct request *request, const struct policy *policy,
                                struct error *err)
{
    uint64_t own = request->own.limits.timeout_ms;
    uint64_t most = policy->limits.timeout_ms;

    request->command.env = request->own.env;
    request->command.timeout_ms = own ? own : most;
    if (request->command.argv.count == 0)
        return fail(err, E_REQUEST_INVALID, "the request has no \"argv\"");
    if (!command_fits(&request->command))
        return fail(err, E_REQUEST_INVALID, "\"argv\" and \"env\" are larger than 4 MiB");
    if (most && own > most)
        return fail(err, E_REQUEST_INVALID, "the timeout is longer than the policy's, %gs",
                    (double)most / 1000);
    for (size_t i = 0; i < policy->credentials.count; i++)
        if (variable_find(&request->command.env, policy->credentials.items[i]))
            return fail(err, E_REQUEST_INVALID, "%s is a credential of the policy's",
                        policy->credentials.items[i]);
    return 0;
}

static int read_request(struct request *request, struct span line, const struct policy *policy,
                        struct error *err)
{
    struct reader reader = {&request->own, .context = request, .err = err};
    json_error_t cause;

    if (line.overrun)
        return fail(err, E_REQUEST_INVALID, "the line is longer than 32 MiB");
    if (source_count_values(&(struct source){line.data, line.size}) > COMMAND_MAX_BYTES / 8)
        return fail(err, E_REQUEST_INVALID, "the line has more values than any request");
    OWNED_JSON json_t *object =
        json_loadb(line.data, line.size, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &cause);
    if (!object)
        return fail(err, E_REQUEST_INVALID, "not valid JSON: %s", cause.text);
    if (read_id(request, json_object_get(object, "id"), err) < 0 ||
        reader_each(&reader, object, read_member) < 0)
        return -1;
    if (request->cancels && json_object_size(object) != 2)
        return fail(err, E_REQUEST_INVALID, "a cancellation has only \"id\" and \"cancel\"");
    return request->cancels ? 0 : check_against_policy(request, policy, err);
}

int request_parse(struct request *request, struct span line, const struct policy *policy,
                  struct error *err)
{
    *request = (struct request){.id = "null"};
    policy_init(&request->own);
    if (read_request(request, line, policy, err) == 0)
        return 0;
    if (err->code != E_SETUP_FAILED)
        err->code = E_REQUEST_INVALID;
    return -1;
}

void request_release(struct request *request)
{
    policy_release(&request->own);
}
