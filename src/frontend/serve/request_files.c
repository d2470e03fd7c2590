/* The bytes that a request brings, and the patterns of those that it takes away. */
#include "frontend/serve/request.h"

#include "base/base64.h"
#include "base/path.h"
#include "policy/braces.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* A fork does not get this memory, which would count as its own, even after it executes a program.
 */
static char *find_room(struct request *request)
{
    if (request->bytes)
        return request->bytes + request->bytes_used;
    char *bytes =
        mmap(NULL, request->line_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED)
        return NULL;
    (void)madvise(bytes, request->line_size, MADV_DONTFORK);
    return request->bytes = bytes;
}

/* Unlike other strings, it may hold NUL. All of them together are shorter than their line. */
static int read_content(struct reader *reader, const json_t *string, bool is_encoded,
                        struct span *content)
{
    struct request *request = reader->context;

    if (!json_is_string(string))
        return reader_wrong_type(reader, "a string", string);
    const char *text = json_string_value(string);
    ssize_t size = (ssize_t)json_string_length(string);
    char *data = find_room(request);
    if (!data)
        return fail_memory(reader->err);
    if (!is_encoded)
        memcpy(data, text, (size_t)size);
    else if (strlen(text) != (size_t)size || (size = base64_decode(text, data)) < 0)
        return fail(reader->err, E_REQUEST_INVALID, "not valid base64");
    request->bytes_used += (size_t)size;
    *content = (struct span){data, (size_t)size, false};
    return 0;
}

int request_read_input(struct reader *reader, json_t *value)
{
    struct request *request = reader->context;
    const json_t *encoded = json_object_size(value) == 1 ? json_object_get(value, "base64") : NULL;

    return read_content(reader, encoded ? encoded : value, encoded, &request->input);
}

int request_check_path(const char *path, struct error *err)
{
    size_t length;

    if (path[0] == '\0')
        return fail(err, E_REQUEST_INVALID, "the path is empty");
    if (strlen(path) >= PATH_MAX)
        return fail(err, E_REQUEST_INVALID, "the path is longer than %d bytes", PATH_MAX - 1);
    while (path_next(&path, &length))
        if (length > NAME_MAX)
            return fail(err, E_REQUEST_INVALID, "a name is longer than %d bytes", NAME_MAX);
    return 0;
}

static int read_mode(const json_t *value, int *mode, struct error *err)
{
    const char *text = json_string_value(value);
    json_int_t number = json_is_integer(value) ? json_integer_value(value) : -1;

    if (text && text[0] && strspn(text, "01234567") == json_string_length(value))
        number = strtol(text, NULL, 8);
    if (number < 0 || number > 0777)
        return fail(err, E_REQUEST_INVALID,
                    "a mode is octal digits in a string, up to \"777\", or that number, up to 511");
    *mode = (int)number;
    return 0;
}

static int read_file(struct reader *reader, struct given_file *file, const json_t *value)
{
    const json_t *text = json_is_object(value) ? json_object_get(value, "text") : value;
    const json_t *encoded = json_object_get(value, "base64");
    const json_t *mode = json_object_get(value, "mode");
    const char *name = path_name(file->path);

    if (request_check_path(file->path, reader->err) < 0)
        return -1;
    if (!name[0] || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return fail(reader->err, E_REQUEST_INVALID, "the path names a directory");
    if (json_is_object(value) && (!text == !encoded || json_object_size(value) != (mode ? 2 : 1)))
        return fail(reader->err, E_REQUEST_INVALID,
                    "a file has either \"text\" or \"base64\", and may have a \"mode\"");
    if (mode && read_mode(mode, &file->mode, reader->err) < 0)
        return -1;
    return read_content(reader, text ? text : encoded, encoded, &file->content);
}

static int add_file(struct reader *reader, const char *path, json_t *value)
{
    struct request *request = reader->context;
    struct given_files *files = &request->command.files;
    struct given_file file = {arena_copy(&request->own.arena, path), .mode = -1};

    if (file.path && read_file(reader, &file, value) < 0)
        return fail_context(reader->err, "\"%.200s\"", path);
    if (!file.path || ARENA_APPEND(&request->own.arena, files->items, files->count, file) < 0)
        return fail_memory(reader->err);
    return 0;
}

int request_read_files(struct reader *reader, json_t *object)
{
    if (json_object_size(object) > REQUEST_MAX_FILES)
        return fail(reader->err, E_REQUEST_INVALID, "more than 10,000 files");
    return reader_each(reader, object, add_file);
}

static int add_pattern(struct request *request, const char *pattern, struct error *err)
{
    struct arena *arena = &request->own.arena;
    struct strings alternatives = {0};

    if (strlen(pattern) >= PATH_MAX)
        return request_check_path(pattern, err);
    if (braces_expand(pattern, arena, &alternatives, err) < 0)
        return -1;
    for (size_t i = 0; i < alternatives.count; i++) {
        if (request->collect.count == REQUEST_MAX_PATTERNS)
            return fail(err, E_REQUEST_INVALID, "more than 1,024 patterns");
        if (request_check_path(alternatives.items[i], err) < 0)
            return -1;
        if (strings_add(&request->collect, arena, alternatives.items[i]) < 0)
            return fail_memory(err);
    }
    return 0;
}

int request_read_collect(struct reader *reader, json_t *list)
{
    struct request *request = reader->context;
    struct strings patterns = {0};

    if (reader_words(reader, list, &patterns) < 0)
        return -1;
    for (size_t i = 0; i < patterns.count; i++)
        if (add_pattern(request, patterns.items[i], reader->err) < 0)
            return fail_context(reader->err, "\"%.200s\"", patterns.items[i]);
    request->command.keeps_view = true;
    return 0;
}
