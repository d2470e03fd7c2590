#include "policy/document.h"

#include "base/base64.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* More than any policy within the other limits has; bounds the memory that parsing takes. */
#define MAX_VALUES (4 * (size_t)POLICY_MAX_PATHS)

int reader_wrong_type(struct reader *reader, const char *wanted, const json_t *value)
{
    static const char *const NAMES[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "a list",  [JSON_STRING] = "a string",
        [JSON_INTEGER] = "a number", [JSON_REAL] = "a number", [JSON_TRUE] = "true",
        [JSON_FALSE] = "false",      [JSON_NULL] = "null",
    };

    return fail(reader->err, E_POLICY_INVALID, "expected %s, found %s", wanted,
                NAMES[json_typeof(value)]);
}

int reader_bytes(struct reader *reader, const json_t *value, const char **text)
{
    const json_t *encoded = json_object_get(value, "base64");
    bool is_encoded = encoded && json_object_size(value) == 1;
    const json_t *string = is_encoded ? encoded : value;

    if (!json_is_string(string))
        return reader_wrong_type(reader, "a string", string);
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

int reader_words(struct reader *reader, const json_t *list, struct strings *words)
{
    struct arena *arena = &reader->policy->arena;

    if (!json_is_array(list))
        return reader_wrong_type(reader, "a list", list);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *word = NULL;
        if (reader_bytes(reader, json_array_get(list, i), &word) < 0)
            return -1;
        if (strings_add(words, arena, arena_copy(arena, word)) < 0)
            return fail_memory(reader->err);
    }
    return 0;
}

int reader_each(struct reader *reader, json_t *object,
                int (*read)(struct reader *, const char *, json_t *))
{
    const char *name;
    json_t *value;

    if (!json_is_object(object))
        return reader_wrong_type(reader, "an object", object);
    size_t *position = &reader->place.steps[reader->place.depth++];
    *position = 0;
    json_object_foreach (object, name, value) {
        if (read(reader, name, value) < 0)
            return -1;
        ++*position;
    }
    reader->place.depth--;
    return 0;
}

static int check_version(struct reader *reader, const char *name, json_t *value)
{
    if (strcmp(name, "version") != 0 || json_number_value(value) == 1)
        return 0;
    return fail(reader->err, E_POLICY_INVALID,
                "\"version\" must be the number 1, the only one that this pinfold reads");
}

static int read_top_member(struct reader *reader, const char *name, json_t *value)
{
    /* Editors take "$schema" as the place of a JSON Schema. */
    if (strcmp(name, "version") == 0 || (strcmp(name, "$schema") == 0 && json_is_string(value)))
        return 0;
    return reader->read_member(reader, name, value);
}

static int read_document(struct reader *reader, json_t *document)
{
    /* Before all else, since another version's keys would only mislead. */
    if (reader_each(reader, document, check_version) < 0)
        return -1;
    if (json_object_get(document, "version"))
        return reader_each(reader, document, read_top_member);
    error_set(reader->err, E_POLICY_INVALID, "\"version\" is missing");
    return fail_hint(reader->err, "add \"version\": 1");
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

int document_parse(struct reader *reader, const char *name, const char *data, size_t size)
{
    struct error *err = reader->err;
    struct source source;
    json_error_t cause;

    if (size > POLICY_MAX_BYTES)
        return fail(err, E_POLICY_TOO_LARGE, "%s is larger than 16 MiB", name);
    if (source_decode(&source, &reader->policy->arena, data, size, err) < 0)
        return fail_context(err, "%s", name);
    if (source_count_values(&source) > MAX_VALUES)
        return fail(err, E_POLICY_TOO_LARGE, "%s has far more than 50,000 paths or other values",
                    name);
    OWNED_JSON json_t *document =
        json_loadb(source.text, source.size,
                   JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY, &cause);
    if (!document)
        return syntax_error(name, &source, &cause, err);
    if (read_document(reader, document) < 0)
        return fail_context(err, "%s:%u", name, source_line(&source, &reader->place));
    return 0;
}

int document_load(struct reader *reader, const char *path)
{
    struct error *err = reader->err;
    int named = fd_named_by(path); /* a socket cannot be opened by name */
    OWNED_FD int fd =
        named < 0 ? open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY) : fcntl(named, F_DUPFD_CLOEXEC, 3);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno(err, E_POLICY_INVALID, "cannot open the policy %s", path);
    if (status.st_size > POLICY_MAX_BYTES)
        return fail(err, E_POLICY_TOO_LARGE, "%s is larger than 16 MiB", path);
    /* A pipe tells no size. Pages that are never touched cost nothing. */
    size_t room =
        (S_ISREG(status.st_mode) && status.st_size ? (size_t)status.st_size : POLICY_MAX_BYTES) + 1;
    OWNED_MEMORY char *data = malloc(room);
    if (!data)
        return fail_memory(err);
    ssize_t size = read_all(fd, data, room);
    if (size < 0)
        return fail_errno(err, E_POLICY_INVALID, "cannot read the policy %s", path);
    reader->is_from_file = named < 0 && S_ISREG(status.st_mode);
    return document_parse(reader, path, data, (size_t)size);
}
