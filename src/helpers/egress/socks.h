/* SOCKS 5 without authentication, and only its CONNECT (RFC 1928). */
#pragma once

#include "base/net/target.h"
#include "helpers/egress/parse.h"

#define SOCKS_VERSION 5

enum socks_reply {
    SOCKS_SUCCEEDED = 0,
    SOCKS_NOT_ALLOWED = 2,
    SOCKS_HOST_UNREACHABLE = 4,
    SOCKS_REFUSED = 5,
    SOCKS_NOT_SUPPORTED = 7,
};

/* Each takes its message from `bytes` if it is done. */
enum parse socks_parse_greeting(struct span *bytes);
enum parse socks_parse_request(struct span *bytes, struct target *target);

int socks_add_choice(struct buffer *out, bool accepts) MUST_CHECK;
int socks_add_reply(struct buffer *out, enum socks_reply reply) MUST_CHECK;
