/*
 * Building a policy. No key is known here: each setting is tried on the parser that pinfold itself
 * uses, as a policy of that one key, before it joins the document.
 */
#include "frontend/lib/request.h"

#include "base/text.h"
#include "policy/file.h"
#include "policy/options.h"
#include "policy/source.h"

#include <string.h>

static int check_text(const char *name, const char *text, size_t size, struct error *err)
{
    SCOPED(policy_release) struct policy trial;
    struct error found;

    policy_init(&trial);
    if (policy_parse(&trial, name, text, size, &found) == 0)
        return 0;
    *err = found;
    return -1;
}

/* The object that is `parent`'s member `name`, made if need be. */
static json_t *descend(json_t *parent, const char *name)
{
    if (!json_is_object(json_object_get(parent, name)) &&
        json_object_set_new(parent, name, json_object()) < 0)
        return NULL;
    return json_object_get(parent, name);
}

/* Puts `value` at `key` or, if there is a `member`, under that name in the object at `key`. */
static int place(json_t *document, const char *key, const char *member, json_t *value)
{
    const char *dot = strchr(key, '.');

    if (dot) {
        document = descend(document, FORMAT(64, "%.*s", (int)(dot - key), key));
        key = dot + 1;
    }
    if (member) {
        document = descend(document, key);
        key = member;
    }
    /* A list adds to the one that is there; all else replaces. */
    if (json_is_array(json_object_get(document, key)) && json_is_array(value))
        return json_array_extend(json_object_get(document, key), value);
    return json_object_set(document, key, value);
}

static int check_setting(const char *key, const char *member, json_t *value, struct error *err)
{
    static const char PLACE[] = "setting:1: ";
    SCOPED(arena_release) struct arena arena = {0};
    OWNED_JSON json_t *alone = json_pack("{si}", "version", 1);

    if (place(alone, key, member, value) < 0)
        return fail(err, E_POLICY_INVALID, "\"%.200s\": a name is not UTF-8, or memory ran out",
                    key);
    const char *text = json_to_text(alone, 0, &arena);
    if (!text)
        return fail_memory(err);
    if (check_text("setting", text, strlen(text), err) < 0) {
        /* The caller wrote no file, so a line number would only mislead. */
        if (text_starts_with(err->message, PLACE))
            memmove(err->message, err->message + strlen(PLACE),
                    sizeof(err->message) - strlen(PLACE));
        return -1;
    }
    /* The parser also takes whole sections, which would replace earlier settings unnoticed. */
    if (!option_by_key(key))
        return fail(err, E_POLICY_INVALID, "\"%.200s\" is not a setting", key);
    return 0;
}

/* Takes `value`. */
static int apply(struct pinfold_policy *policy, const char *key, const char *member, json_t *value)
{
    OWNED_JSON json_t *taken = value;

    if (pinfold_policy_get_error(policy))
        return -1;
    struct error *err = &policy->request.error;
    if (!key)
        return fail(err, E_POLICY_INVALID, "a key or a name is NULL");
    if (check_setting(key, member, taken, err) < 0)
        return -1;
    return place(policy->request.document, key, member, taken) < 0 ? fail_memory(err) : 0;
}

static int load(struct request *request, const char *json, size_t size)
{
    SCOPED(arena_release) struct arena arena = {0};
    struct source source;

    if (!json)
        return fail(&request->error, E_POLICY_INVALID, "the policy's text is NULL");
    if (check_text("policy", json, size, &request->error) < 0 ||
        source_decode(&source, &arena, json, size, &request->error) < 0)
        return -1;
    json_decref(request->document);
    request->document = json_loadb(source.text, source.size, JSON_ALLOW_NUL, NULL);
    return request->document ? 0 : fail_memory(&request->error);
}

struct pinfold_policy *pinfold_policy_new(void)
{
    return request_new();
}

struct pinfold_policy *pinfold_policy_from_json(const char *json, size_t size)
{
    struct pinfold_policy *policy = request_new();

    if (!pinfold_policy_get_error(policy))
        (void)load(&policy->request, json, size);
    return policy;
}

void pinfold_policy_free(struct pinfold_policy *policy)
{
    request_free(policy);
}

int pinfold_policy_set(struct pinfold_policy *policy, const char *key, const char *value)
{
    return apply(policy, key, NULL, request_bytes(value));
}

int pinfold_policy_set_bool(struct pinfold_policy *policy, const char *key, bool value)
{
    return apply(policy, key, NULL, json_boolean(value));
}

int pinfold_policy_add(struct pinfold_policy *policy, const char *key, const char *value)
{
    return apply(policy, key, NULL, json_pack("[o]", request_bytes(value)));
}

int pinfold_policy_put(struct pinfold_policy *policy, const char *key, const char *name,
                       const char *value)
{
    return apply(policy, name ? key : NULL, name, request_bytes(value));
}

int pinfold_policy_set_environment(struct pinfold_policy *policy, const char *const *environment)
{
    if (pinfold_policy_get_error(policy))
        return -1;
    return request_set_environment(&policy->request, environment);
}

const char *pinfold_policy_get_error(const struct pinfold_policy *policy)
{
    return request_error_message(REQUEST_OF(policy));
}
