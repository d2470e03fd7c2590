/*
 * Where a server's replies to plain proxy requests end. One client connection may go to several
 * servers in turn, and none of them may get to answer for another. No I/O.
 */
#pragma once

#include "helpers/egress/http.h"

struct replies {
    struct buffer input; /* from the server */
    struct buffer owed;  /* a byte for each request that awaits its reply: whether it was HEAD */
    struct http_body body;
    bool unframed; /* the rest of the stream is one reply, or another protocol */
};

int replies_expect(struct replies *replies, bool to_head) MUST_CHECK;

/* Moves the next piece of `input` to `out`. BAD if the server spoke unasked, or memory ran out. */
enum parse replies_advance(struct replies *replies, struct buffer *out);

/* How many bytes may now go from server to client unread; tell how many did. */
uint64_t replies_may_pass(const struct replies *replies);
void replies_passed(struct replies *replies, size_t size);

/* Whether every request has had all of its reply. */
bool replies_are_settled(const struct replies *replies);

/* Forgets the server. */
void replies_clear(struct replies *replies);
