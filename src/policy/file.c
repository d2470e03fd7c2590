#include "policy/file.h"

#include "base/base64.h"
#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "policy/options.h"
#include "policy/source.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* More than any policy within the other limits has; bounds the memory that parsing takes. */
#define MAX_VALUES (4 * (size_t)POLICY_MAX_PATHS)

struct reader {
    struct policy *policy;
    struct source_place place; /* left where an error was found */
    struct error *err;
};

static void enter(struct reader *reader)
{
    reader->place.steps[reader->place.depth++] = 0;
}

static void advance(struct reader *reader)
{
    reader->place.steps[reader->place.depth - 1]++;
}

static void leave(struct reader *reader)
{
    reader->place.depth--;
}

static int wrong_type(struct reader *reader, const char *wanted, const json_t *value)
{
    static const char *const NAMES[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "a list",  [JSON_STRING] = "a string",
        [JSON_INTEGER] = "a number", [JSON_REAL] = "a number", [JSON_TRUE] = "true",
        [JSON_FALSE] = "false",      [JSON_NULL] = "null",
    };

    return fail(reader->err, E_POLICY_INVALID, "expected %s, found %s", wanted,
                NAMES[json_typeof(value)]);
}

/* A string, or {"base64": ...} for bytes that JSON cannot hold. */
static int read_bytes(struct reader *reader, const json_t *value, const char **text)
{
    const json_t *encoded = json_object_get(value, "base64");
    bool is_encoded = encoded && json_object_size(value) == 1;
    const json_t *string = is_encoded ? encoded : value;

    if (!json_is_string(string))
        return wrong_type(reader, "a string", string);
    *text = json_string_value(string);
    ssize_t size = (ssize_t)json_string_length(string);
    if (is_encoded && strlen(*text) == (size_t)size) {
        char *decoded = arena_alloc(&reader->policy->arena, (size_t)size + 1, 1);
        if (!decoded)
            return fail_memory(reader->err);
        size = base64_decode(*text, decoded);
        if (size < 0)
            return fail(reader->err, E_POLICY_INVALID, "not valid base64");
        *text = decoded;
    }
    if (strlen(*text) != (size_t)size)
        return fail(reader->err, E_POLICY_INVALID, "a NUL character is not allowed");
    return 0;
}

static int read_string(struct reader *reader, const struct option_spec *option, json_t *value)
{
    enum path_base base = strcmp(option->key, "workspace") == 0 ? BASE_FILE : BASE_WORKSPACE;
    const char *text = NULL;

    if (read_bytes(reader, value, &text) < 0)
        return -1;
    return option_set(reader->policy, option, text, base, reader->err);
}

static int read_amount(struct reader *reader, const struct option_spec *option, json_t *value)
{
    char text[64] = "";

    if (json_is_string(value))
        return read_string(reader, option, value);
    if (!json_is_number(value))
        return wrong_type(reader, "a number or a string", value);
    double number = json_number_value(value);
    text_append(text, sizeof(text), number > 0 && number < 1e-3 ? "%.20f" : "%.15g", number);
    return option_set(reader->policy, option, text, BASE_WORKSPACE, reader->err);
}

static int read_list(struct reader *reader, const struct option_spec *option, json_t *list)
{
    int (*read_one)(struct reader *, const struct option_spec *, json_t *) =
        option->type == OPTION_PORTS ? read_amount : read_string;

    if (!json_is_array(list))
        return wrong_type(reader, "a list", list);
    enter(reader);
    for (size_t i = 0; i < json_array_size(list); i++, advance(reader))
        if (read_one(reader, option, json_array_get(list, i)) < 0)
            return -1;
    leave(reader);
    return 0;
}

static int read_settings(struct reader *reader, const struct option_spec *option, json_t *object)
{
    const char *name;
    json_t *value;

    if (!json_is_object(object))
        return wrong_type(reader, "an object of names and values", object);
    enter(reader);
    json_object_foreach (object, name, value) {
        const char *text;
        if (strchr(name, '='))
            return fail(reader->err, E_POLICY_INVALID, "a variable's name cannot contain \"=\"");
        if (read_bytes(reader, value, &text) < 0)
            return fail_context(reader->err, "%s", name);
        const char *setting = arena_format(&reader->policy->arena, "%s=%s", name, text);
        if (!setting)
            return fail_memory(reader->err);
        if (option_set(reader->policy, option, setting, BASE_WORKSPACE, reader->err) < 0)
            return -1;
        advance(reader);
    }
    leave(reader);
    return 0;
}

static int read_option(struct reader *reader, const struct option_spec *option, json_t *value)
{
    switch (option->type) {
    case OPTION_SWITCH:
    case OPTION_SWITCH_OFF:
        if (!json_is_boolean(value))
            return wrong_type(reader, "true or false", value);
        option_set_switch(reader->policy, option, json_is_true(value));
        return 0;
    case OPTION_PATH:
        return read_string(reader, option, value);
    case OPTION_SETTINGS:
        return read_settings(reader, option, value);
    case OPTION_TIME:
    case OPTION_TIME_LIMIT:
    case OPTION_SIZE_LIMIT:
    case OPTION_COUNT_LIMIT:
    case OPTION_CPU_LIMIT:
    case OPTION_USER:
        return read_amount(reader, option, value);
    case OPTION_PATHS:
    case OPTION_NAMES:
    case OPTION_FDS:
    case OPTION_HOSTS:
    case OPTION_RANGES:
    case OPTION_PORTS:
        break;
    }
    return read_list(reader, option, value);
}

/* A key is compared by its last part too, to catch one that is in the wrong section. */
static int unknown_key(struct reader *reader, const char *key, const char *name)
{
    struct suggestion nearest = {.word = name};
    const char *best = NULL;

    suggestion_offer(&nearest, "version");
    suggestion_offer(&nearest, "limits");
    suggestion_offer(&nearest, "network");
    best = nearest.best;
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        const char *before = nearest.best;
        if (!OPTIONS[i].key)
            continue;
        const char *dot = strchr(OPTIONS[i].key, '.');
        suggestion_offer(&nearest, OPTIONS[i].key);
        suggestion_offer(&nearest, dot ? dot + 1 : OPTIONS[i].key);
        suggestion_offer(&nearest, OPTIONS[i].flag ? OPTIONS[i].flag : OPTIONS[i].key);
        if (nearest.best != before)
            best = OPTIONS[i].key;
    }
    error_set(reader->err, E_POLICY_INVALID,
              "unknown key \"%.200s\"; the nearest known key is \"%s\"", key, best);
    if (strchr(best, '.'))
        error_set_hint(reader->err, "write it as {\"%.*s\": {\"%s\": ...}}",
                       (int)strcspn(best, "."), best, strchr(best, '.') + 1);
    return -1;
}

static int read_member(struct reader *reader, const char *section, const char *name, json_t *value)
{
    char key[256] = "";

    text_append(key, sizeof(key), "%s%s%s", section, *section ? "." : "", name);
    const struct option_spec *option = strchr(name, '.') ? NULL : option_by_key(key);
    if (!option)
        return unknown_key(reader, key, name);
    return read_option(reader, option, value) < 0 ? fail_context(reader->err, "\"%s\"", key) : 0;
}

static int read_section(struct reader *reader, const char *section, json_t *object)
{
    const char *name;
    json_t *value;

    if (strcmp(section, "network") == 0 && json_is_true(object)) {
        error_set(reader->err, E_NETWORK_EGRESS_UNBOUNDED,
                  "\"network\": true does not say which hosts may be reached");
        return fail_hint(reader->err,
                         "list them, as in \"network\": {\"allow\": [\"example.com\"]}; for the "
                         "host's whole network, write \"network\": {\"unrestricted\": true}");
    }
    if (strcmp(section, "network") == 0 && json_is_false(object))
        return 0;
    if (!json_is_object(object)) {
        (void)wrong_type(reader, "an object", object);
        return fail_context(reader->err, "\"%s\"", section);
    }
    enter(reader);
    json_object_foreach (object, name, value) {
        if (read_member(reader, section, name, value) < 0)
            return -1;
        advance(reader);
    }
    leave(reader);
    return 0;
}

static int read_top_member(struct reader *reader, const char *name, json_t *value)
{
    if (strcmp(name, "limits") == 0 || strcmp(name, "network") == 0)
        return read_section(reader, name, value);
    /* Editors take "$schema" as the place of a JSON Schema. */
    if (strcmp(name, "version") == 0 || (strcmp(name, "$schema") == 0 && json_is_string(value)))
        return 0;
    if (read_member(reader, "", name, value) < 0)
        return -1;
    if (reader->policy->scratch && reader->policy->workspace.text)
        return fail(reader->err, E_POLICY_INVALID, "\"workspace\" and \"scratch\" are both set");
    return 0;
}

/* Before all else, since another version's keys would only mislead. */
static int check_version(struct reader *reader, json_t *document)
{
    const char *name;
    json_t *value;

    enter(reader);
    json_object_foreach (document, name, value) {
        if (strcmp(name, "version") != 0) {
            advance(reader);
            continue;
        }
        if (json_number_value(value) != 1)
            return fail(reader->err, E_POLICY_INVALID,
                        "\"version\" must be the number 1, the only one that this pinfold reads");
        leave(reader);
        return 0;
    }
    leave(reader);
    error_set(reader->err, E_POLICY_INVALID, "\"version\" is missing");
    return fail_hint(reader->err, "add \"version\": 1");
}

static int read_document(struct reader *reader, json_t *document)
{
    const char *name;
    json_t *value;

    if (!json_is_object(document))
        return wrong_type(reader, "an object", document);
    if (check_version(reader, document) < 0)
        return -1;
    enter(reader);
    json_object_foreach (document, name, value) {
        if (read_top_member(reader, name, value) < 0)
            return -1;
        advance(reader);
    }
    leave(reader);
    return 0;
}

static int syntax_error(const char *name, const struct source *source, const json_error_t *cause,
                        struct error *err)
{
    if (json_error_code(cause) == json_error_out_of_memory)
        return fail_memory(err);
    if (source->size == 0)
        error_set(err, E_POLICY_INVALID, "%s:1: the file is empty", name);
    else
        error_set(err, E_POLICY_INVALID, "%s:%d: not valid JSON: %s", name, cause->line,
                  cause->text);
    if (json_error_code(cause) == json_error_invalid_utf8)
        return fail_hint(err, "save the file as UTF-8");
    return fail_hint(err,
                     "a policy is strict JSON, such as {\"version\": 1, \"read\": [\"/opt\"]}, "
                     "with no comments, trailing commas or repeated keys");
}

int policy_parse(struct policy *policy, const char *name, const char *data, size_t size,
                 struct error *err)
{
    struct reader reader = {.policy = policy, .err = err};
    struct source source;
    json_error_t cause;

    if (size > POLICY_MAX_BYTES)
        return fail(err, E_POLICY_TOO_LARGE, "%s is larger than 16 MiB", name);
    if (source_decode(&source, &policy->arena, data, size, err) < 0)
        return fail_context(err, "%s", name);
    if (source_count_values(&source) > MAX_VALUES)
        return fail(err, E_POLICY_TOO_LARGE, "%s has far more than 50,000 paths or other values",
                    name);
    OWNED_JSON json_t *document =
        json_loadb(source.text, source.size,
                   JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY, &cause);
    if (!document)
        return syntax_error(name, &source, &cause, err);
    if (read_document(&reader, document) < 0)
        return fail_context(err, "%s:%u", name, source_line(&source, &reader.place));
    return 0;
}

int policy_load(struct policy *policy, const char *path, struct error *err)
{
    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno(err, E_POLICY_INVALID, "cannot open the policy %s", path);
    if (status.st_size > POLICY_MAX_BYTES)
        return fail(err, E_POLICY_TOO_LARGE, "%s is larger than 16 MiB", path);
    /* A pipe tells no size. Pages that are never touched cost nothing. */
    OWNED_MEMORY char *data = malloc(POLICY_MAX_BYTES + 1);
    if (!data)
        return fail_memory(err);
    ssize_t size = read_all(fd, data, POLICY_MAX_BYTES + 1);
    if (size < 0)
        return fail_errno(err, E_POLICY_INVALID, "cannot read the policy %s", path);
    if (S_ISREG(status.st_mode) && !text_starts_with(path, "/dev/fd/") &&
        !text_starts_with(path, "/proc/self/fd/") && strcmp(path, "/dev/stdin") != 0) {
        policy->file = arena_copy(&policy->arena, path);
        if (!policy->file)
            return fail_memory(err);
    }
    return policy_parse(policy, path, data, (size_t)size, err);
}
