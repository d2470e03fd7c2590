/* What a result holds. Its strings lie in its document or its arena. */
#pragma once

#include "frontend/lib/request.h"

struct captured {
    const char *data; /* NULL if the stream was not captured */
    size_t size;
};

struct pinfold_result {
    struct arena arena;
    const char *json;
    json_t *document; /* the same without the answer */
    const char *answer;
    enum pinfold_status status;
    int exit_code;
    const char *code;
    const char *message;
    const char *hint;
    struct captured output;
    struct captured errors;
};
