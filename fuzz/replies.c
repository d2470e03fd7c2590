/*
 * A server's bytes pass unchanged, and end at the same byte however they arrive. The input's first
 * byte tells which of two requests were HEAD.
 */
#include "fuzz.h"

#include "helpers/egress/parse.h"

#include <sys/param.h>

/* A longer chunk line ends the framing only if it comes in pieces. */
#define SURELY_SHORT 8192

/* Where the last reply ends; or -1 if it does not, or there is no telling. */
static ssize_t measure(uint32_t heads, struct span stream, size_t piece)
{
    SCOPED(replies_clear) struct replies replies = {0};
    SCOPED(buffer_clear) struct buffer out = {0};
    struct span rest = stream;

    REQUIRE(replies_expect(&replies, heads & 1) == 0 && replies_expect(&replies, heads & 2) == 0);
    while (!replies_are_settled(&replies)) {
        enum parse outcome = replies_advance(&replies, &out);
        REQUIRE(outcome != PARSE_BAD);
        if (outcome == PARSE_DONE)
            continue;
        if (rest.size == 0)
            break;
        uint64_t unread = replies_may_pass(&replies);
        size_t size = MIN(piece, rest.size);
        if (unread > 0) {
            size = MIN(size, unread);
            replies_passed(&replies, size);
        }
        REQUIRE(buffer_add(unread > 0 ? &out : &replies.input, span_take(&rest, size)) == 0);
    }
    REQUIRE(fuzz_agree(buffer_span(&out), stream));
    REQUIRE(buffer_size(&out) + buffer_size(&replies.input) + rest.size == stream.size);
    if (!replies_are_settled(&replies))
        return -1;
    REQUIRE(replies_may_pass(&replies) == 0);
    REQUIRE(buffer_add(&replies.input, span_of("HTTP/1.1 204 Unasked\r\n\r\n")) == 0);
    REQUIRE(replies_advance(&replies, &out) == PARSE_BAD);
    return (ssize_t)buffer_size(&out);
}

void fuzz(struct span input)
{
    uint32_t heads = span_take_number(&input, 1);
    ssize_t size = measure(heads, input, input.size);

    if (input.size <= SURELY_SHORT)
        REQUIRE(measure(heads, input, 7) == size);
}
