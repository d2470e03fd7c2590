#include "helpers/egress/refusal.h"

#include "base/text.h"

#include <errno.h>
#include <string.h>

/* With no memory left for the reply, there is none. */
enum step refuse(struct handshake *handshake, struct span reply)
{
    if (buffer_add(&handshake->refusal, reply) < 0)
        buffer_clear(&handshake->refusal);
    return STEP_REFUSE;
}

enum step refuse_http(struct handshake *handshake, const char *status, const char *body)
{
    const char *response =
        FORMAT(1536,
               "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
               "Connection: close\r\n\r\npinfold: %s\n",
               status, strlen("pinfold: \n") + strlen(body), body);
    return refuse(handshake, span_of(response));
}

enum step refuse_malformed(struct handshake *handshake, const char *what)
{
    return refuse_http(handshake, "400 Bad Request", what);
}

/* Of a failed CONNECT, most clients show only the status line, so that says it all too. */
enum step refuse_denied(struct handshake *handshake)
{
    const struct denial *denial = &handshake->authorizer->last;
    const char *body = FORMAT(640, "denied %s; to allow it: %s", denial->target, denial->hint);

    return refuse_http(handshake, FORMAT(700, "403 Forbidden (pinfold: %s)", body), body);
}

enum step handshake_dial_failed(struct handshake *handshake, int cause, const char *reason)
{
    if (handshake->via == VIA_ADDRESS)
        return STEP_REFUSE;
    if (handshake->via == VIA_SOCKS && cause)
        return refuse(handshake, cause == ECONNREFUSED ? SOCKS_REFUSED : SOCKS_HOST_UNREACHABLE);
    if (!cause)
        return handshake->via == VIA_SOCKS ? refuse(handshake, SOCKS_NOT_ALLOWED)
                                           : refuse_denied(handshake);
    return refuse_http(
        handshake, "502 Bad Gateway",
        FORMAT(512, "cannot reach %s: %s", target_format(&handshake->target).text, reason));
}
