#include "frontend/lib/result_fields.h"

#include <string.h>

const char *pinfold_status_get_name(enum pinfold_status status)
{
    static const char *const NAMES[] = {
        [PINFOLD_STATUS_OK] = "ok",
        [PINFOLD_STATUS_NONZERO] = "nonzero",
        [PINFOLD_STATUS_SIGNALED] = "signaled",
        [PINFOLD_STATUS_TIMEOUT] = "timeout",
        [PINFOLD_STATUS_CANCELLED] = "cancelled",
        [PINFOLD_STATUS_LIMIT] = "limit",
        [PINFOLD_STATUS_REFUSED] = "refused",
        [PINFOLD_STATUS_ERROR] = "error",
    };

    return (size_t)status < COUNT_OF(NAMES) ? NAMES[status] : NULL;
}

enum pinfold_status pinfold_result_get_status(const struct pinfold_result *result)
{
    return result->status;
}

int pinfold_result_get_exit_code(const struct pinfold_result *result)
{
    return result->exit_code;
}

int pinfold_result_get_signal(const struct pinfold_result *result)
{
    return (int)json_integer_value(json_object_get(result->document, "signal"));
}

const char *pinfold_result_get_limit(const struct pinfold_result *result)
{
    return json_string_value(json_object_get(result->document, "limit"));
}

const char *pinfold_result_get_error_code(const struct pinfold_result *result)
{
    return result->code;
}

const char *pinfold_result_get_error_message(const struct pinfold_result *result)
{
    return result->message;
}

const char *pinfold_result_get_error_hint(const struct pinfold_result *result)
{
    return result->hint;
}

static const char *bytes_of(const struct captured *stream, size_t *size)
{
    if (size)
        *size = stream->size;
    return stream->data ? stream->data : "";
}

const char *pinfold_result_get_stdout(const struct pinfold_result *result, size_t *size)
{
    return bytes_of(&result->output, size);
}

const char *pinfold_result_get_stderr(const struct pinfold_result *result, size_t *size)
{
    return bytes_of(&result->errors, size);
}

bool pinfold_result_is_truncated(const struct pinfold_result *result)
{
    return json_is_true(json_object_get(result->document, "truncated"));
}

const char *pinfold_result_get_answer(const struct pinfold_result *result)
{
    enum pinfold_status status = result->status;
    bool ended_itself = status == PINFOLD_STATUS_OK || status == PINFOLD_STATUS_NONZERO ||
                        status == PINFOLD_STATUS_SIGNALED;

    /* The JSON has null for no answer too, but then the call has an error or was cut short. */
    if (result->answer && strcmp(result->answer, "null") == 0 && (result->code || !ended_itself))
        return NULL;
    return result->answer;
}

const char *pinfold_result_get_json(const struct pinfold_result *result)
{
    return result->json;
}
