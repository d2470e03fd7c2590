/* Building a tool call. What its values mean is for `pinfold tool` to check. */
#include "frontend/lib/request.h"

/* Takes `value`. */
static int set(struct pinfold_call *call, const char *key, json_t *value)
{
    OWNED_JSON json_t *taken = value;

    if (pinfold_call_get_error(call))
        return -1;
    if (json_object_set(call->request.document, key, taken) < 0)
        return fail_memory(&call->request.error);
    return 0;
}

/* Refuses only NULL: a value that is left out of the document might widen the call. */
static int require(struct pinfold_call *call, const void *value, const char *what)
{
    if (pinfold_call_get_error(call))
        return -1;
    return value ? 0 : fail(&call->request.error, E_POLICY_INVALID, "%s is NULL", what);
}

static int append(struct pinfold_call *call, const char *key, const char *text)
{
    json_t *list = json_object_get(call->request.document, key);

    if (json_array_append_new(list, request_bytes(text)) < 0)
        return fail_memory(&call->request.error);
    return 0;
}

struct pinfold_call *pinfold_call_new(const char *const *argv, const char *staging_root)
{
    struct pinfold_call *call = request_new();

    if (require(call, argv, "the command") < 0 ||
        require(call, staging_root, "the staging root") < 0 ||
        set(call, "staging_root", request_bytes(staging_root)) < 0 ||
        set(call, "sources", json_array()) < 0 || set(call, "command", json_array()) < 0)
        return call;
    while (*argv && append(call, "command", *argv) == 0)
        argv++;
    return call;
}

void pinfold_call_free(struct pinfold_call *call)
{
    request_free(call);
}

int pinfold_call_add_source(struct pinfold_call *call, const char *path)
{
    return require(call, path, "a source") < 0 ? -1 : append(call, "sources", path);
}

int pinfold_call_set_timeout(struct pinfold_call *call, const char *timeout)
{
    if (require(call, timeout, "the timeout") < 0)
        return -1;
    return set(call, "timeout", request_bytes(timeout));
}

int pinfold_call_set_profile(struct pinfold_call *call, const struct pinfold_policy *profile)
{
    if (pinfold_call_get_error(call) ||
        request_check(REQUEST_OF(profile), &call->request.error) < 0)
        return -1;
    json_t *keys = json_deep_copy(profile->request.document);
    json_object_del(keys, "version");
    json_object_del(keys, "$schema");
    if (set(call, "profile", keys) < 0)
        return -1;
    call->request.environment = NULL;
    if (!profile->request.environment)
        return 0;
    return request_set_environment(&call->request, profile->request.environment);
}

int pinfold_call_set_definition(struct pinfold_call *call, const char *path, const char *sha256)
{
    if (require(call, path, "the definition's path") < 0 ||
        require(call, sha256, "the definition's SHA-256") < 0)
        return -1;
    return set(call, "definition",
               json_pack("{so so}", "path", request_bytes(path), "sha256", request_bytes(sha256)));
}

int pinfold_call_set_side_effects(struct pinfold_call *call, bool allowed)
{
    return set(call, "side_effects", json_boolean(allowed));
}

const char *pinfold_call_get_error(const struct pinfold_call *call)
{
    return request_error_message(REQUEST_OF(call));
}
