/* What policies and tool calls share: a document for pinfold, and the first error in making it. */
#pragma once

#include "base/arena.h"
#include "base/json.h"
#include "frontend/lib/public.h"

struct request {
    json_t *document;
    struct arena arena;
    const char **environment; /* NULL for the caller's */
    struct error error;       /* once it is set, the request is poisoned */
};

struct pinfold_policy {
    struct request request;
};

struct pinfold_call {
    struct request request;
};

/* Starts the document, with its version. */
void request_init(struct request *request);
void request_release(struct request *request);

/* What poisoned the request, or NULL. A NULL request is poisoned: its allocation failed. */
const struct error *request_error(const struct request *request);
const char *request_error_message(const struct request *request);

/* These keep NULL. */
const struct request *request_of_policy(const struct pinfold_policy *policy);
const struct request *request_of_call(const struct pinfold_call *call);

/* Poisons the request if it fails. */
int request_set_environment(struct request *request, const char *const *environment);

/* A string, or {"base64": ...} if `text` is not UTF-8; JSON's null, which no key takes, for NULL.
 */
json_t *request_bytes(const char *text) MUST_CHECK;

/* Unlike json_dumps, owes nothing to an allocator that the host may have given to Jansson. */
char *json_to_text(const json_t *value, struct arena *arena) MUST_CHECK;
