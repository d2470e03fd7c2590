/*
 * As much of HTTP/1 as it takes to know whom a request is for and where a message ends (RFC 9112).
 * Whatever a server might read differently is refused.
 */
#pragma once

#include "base/buffer.h"
#include "helpers/egress/parse.h"

#include <sys/types.h>

struct http_body {
    enum {
        BODY_ENDED,
        BODY_DATA,
        BODY_CHUNK_SIZE,
        BODY_CHUNK_DATA,
        BODY_CHUNK_END,
        BODY_TRAILER,
    } state;
    uint64_t left;
};

struct http_head {
    size_t size; /* with the blank line, and any before the request */
    struct span method;
    struct span uri;
    struct span version;
    struct span fields;
    struct span host;
    bool has_host;
    bool upgrades;
    unsigned status; /* of a reply */
    bool is_framed;  /* by a length or by chunks */
    struct http_body body;
};

/* The spans point into `bytes`. */
enum parse http_parse_head(struct span bytes, struct http_head *head);
enum parse http_parse_reply(struct span bytes, struct http_head *head);

/* Takes the next of a parsed head's fields, as a line without its ending; false after the last. */
bool http_next_field(struct span *fields, struct span *line);

/* How many of the bytes belong to the body, which may be none until more come; -1 if malformed. */
ssize_t http_take_body(struct http_body *body, struct span bytes) MUST_CHECK;

/* Passes over at most `left` bytes of data. */
void http_skip_data(struct http_body *body, size_t size);

/* Whether a stream starts with an HTTP/1 request line, however malformed. BAD means that it is not.
 */
enum parse http_recognise(struct span bytes);
