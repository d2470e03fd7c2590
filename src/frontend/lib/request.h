/* What policies and tool calls share: a document for pinfold, and the first error in making it. */
#pragma once

#include "base/arena.h"
#include "base/json.h"
#include "frontend/lib/public.h"

struct request {
    json_t *document;
    struct arena arena;
    const char **environment; /* NULL for the caller's */
    struct error error;       /* once it is set, every later use fails */
};

struct pinfold_policy {
    struct request request;
};

struct pinfold_call {
    struct request request;
};

/* A policy's or a call's memory, with a document that has only its version; or NULL. */
void *request_new(void) MUST_CHECK;
void request_free(void *object);

/* The request of a policy or a call, of which it is the first member. Keeps NULL. */
#define REQUEST_OF(object) ((const struct request *)(object))

/* The request's error, if it has one. A NULL request has one: its allocation failed. */
int request_check(const struct request *request, struct error *err) MUST_CHECK;
const char *request_error_message(const struct request *request);

/* Sets the request's error if it fails. */
int request_set_environment(struct request *request, const char *const *environment);

/* A string, or {"base64": ...} if `text` is not UTF-8. NULL gives null, which no key takes. */
json_t *request_bytes(const char *text) MUST_CHECK;

/* Unlike json_dumps, owes nothing to an allocator that the host may have given to Jansson. */
char *json_to_text(const json_t *value, size_t flags, struct arena *arena) MUST_CHECK;
