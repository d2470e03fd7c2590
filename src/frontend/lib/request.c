#include "frontend/lib/request.h"

#include "base/base64.h"
#include "base/io.h"

#include <string.h>

void request_init(struct request *request)
{
    request->document = json_pack("{si}", "version", 1);
    if (!request->document)
        (void)fail_memory(&request->error);
}

void request_release(struct request *request)
{
    json_decref(request->document);
    arena_release(&request->arena);
}

const struct error *request_error(const struct request *request)
{
    static const struct error ABSENT = {
        .code = E_POLICY_INVALID,
        .message = "the policy or call is NULL",
        .hint = "make one with pinfold_policy_new or pinfold_call_new, which fail only for memory",
    };

    if (!request)
        return &ABSENT;
    return request->error.code == E_NONE ? NULL : &request->error;
}

const char *request_error_message(const struct request *request)
{
    const struct error *err = request_error(request);

    return err ? err->message : NULL;
}

const struct request *request_of_policy(const struct pinfold_policy *policy)
{
    return policy ? &policy->request : NULL;
}

const struct request *request_of_call(const struct pinfold_call *call)
{
    return call ? &call->request : NULL;
}

int request_set_environment(struct request *request, const char *const *environment)
{
    size_t count = 0;

    if (!environment)
        return fail(&request->error, E_POLICY_INVALID, "the environment is NULL");
    while (environment[count])
        count++;
    request->environment = arena_alloc(&request->arena, count + 1, sizeof(char *));
    if (!request->environment)
        return fail_memory(&request->error);
    for (size_t i = 0; i < count; i++) {
        request->environment[i] = arena_copy(&request->arena, environment[i]);
        if (!request->environment[i])
            return fail_memory(&request->error);
    }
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

char *json_to_text(const json_t *value, struct arena *arena)
{
    size_t size = json_dumpb(value, NULL, 0, 0);
    char *text = size > 0 ? arena_alloc(arena, size + 1, 1) : NULL;

    return text && json_dumpb(value, text, size, 0) == size ? text : NULL;
}
