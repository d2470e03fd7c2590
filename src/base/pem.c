#include "base/pem.h"

#include <string.h>

#define BEGIN "-----BEGIN "
#define BODY "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/= \t\r\n"

static bool take_text(struct span *text, const char *wanted)
{
    size_t size = strlen(wanted);

    if (text->size < size || memcmp(text->data, wanted, size) != 0)
        return false;
    span_take(text, size);
    return true;
}

/* After BEGIN. */
static bool take_block(struct span *text)
{
    static const char *const LABELS[] = {"CERTIFICATE-----", "TRUSTED CERTIFICATE-----",
                                         "X509 CERTIFICATE-----"};

    for (size_t i = 0; i < COUNT_OF(LABELS); i++) {
        if (!take_text(text, LABELS[i]))
            continue;
        struct span rest = *text;
        if (!span_has_only(span_take_until(&rest, "-"), BODY) || !take_text(&rest, "-----END ") ||
            !take_text(&rest, LABELS[i]))
            return false;
        *text = rest;
        return true;
    }
    return false;
}

bool pem_take_certificate(struct span *text, struct span *certificate)
{
    for (const char *start; (start = memmem(text->data, text->size, BEGIN, strlen(BEGIN)));) {
        span_take(text, (size_t)(start - text->data) + strlen(BEGIN));
        if (take_block(text)) {
            *certificate = (struct span){start, (size_t)(text->data - start), false};
            return true;
        }
    }
    return false;
}
