#include "frontend/lib/request.h"

#include "base/base64.h"
#include "base/io.h"

#include <stdlib.h>
#include <string.h>

void *request_new(void)
{
    struct request *request = calloc(1, sizeof(*request));

    if (request && !(request->document = json_pack("{si}", "version", 1)))
        (void)fail_memory(&request->error);
    return request;
}

void request_free(void *object)
{
    struct request *request = object;

    if (!request)
        return;
    json_decref(request->document);
    arena_release(&request->arena);
    free(request);
}

static const struct error ABSENT = {
    .code = E_POLICY_INVALID,
    .message = "the policy or call is NULL",
    .hint = "make one with pinfold_policy_new or pinfold_call_new, which fail only for memory",
};

int request_check(const struct request *request, struct error *err)
{
    if (!request_error_message(request))
        return 0;
    *err = request ? request->error : ABSENT;
    return -1;
}

const char *request_error_message(const struct request *request)
{
    if (!request)
        return ABSENT.message;
    return request->error.code == E_NONE ? NULL : request->error.message;
}

int request_set_environment(struct request *request, const char *const *environment)
{
    struct strings copy = {0};

    if (!environment)
        return fail(&request->error, E_POLICY_INVALID, "the environment is NULL");
    for (; *environment; environment++)
        if (strings_add(&copy, &request->arena, arena_copy(&request->arena, *environment)) < 0)
            return fail_memory(&request->error);
    if (strings_terminate(&copy, &request->arena) < 0)
        return fail_memory(&request->error);
    request->environment = copy.items;
    return 0;
}

json_t *request_bytes(const char *text)
{
    json_t *string = text ? json_string(text) : json_null();

    if (string || !text)
        return string;
    OWNED_MEMORY char *encoded = base64_encode(text, strlen(text));
    return json_pack("{ss}", "base64", encoded);
}

char *json_to_text(const json_t *value, size_t flags, struct arena *arena)
{
    size_t size = json_dumpb(value, NULL, 0, flags);
    char *text = size > 0 ? arena_alloc(arena, size + 1, 1) : NULL;

    return text && json_dumpb(value, text, size, flags) == size ? text : NULL;
}
