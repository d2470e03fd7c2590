/* A body ends at the same byte however it arrives. The input is a request, head and all. */
#include "fuzz.h"

#include "helpers/egress/parse.h"

#include <sys/param.h>

/* A longer chunk line is refused only if it comes in pieces. */
#define SURELY_SHORT 8192

/* The body's size; or -1 if it is malformed or does not end. */
static ssize_t measure(struct http_body body, struct span bytes, size_t piece)
{
    size_t taken = 0;
    size_t arrived = 0;

    while (body.state != BODY_ENDED) {
        struct span waiting = {bytes.data + taken, arrived - taken, false};
        ssize_t size = http_take_body(&body, waiting);
        if (size < 0 || (size == 0 && arrived == bytes.size))
            return -1;
        REQUIRE((size_t)size <= waiting.size);
        taken += (size_t)size;
        if (size == 0)
            arrived = MIN(arrived + piece, bytes.size);
    }
    return (ssize_t)taken;
}

void fuzz(struct span input)
{
    struct http_head head;

    if (http_parse_head(input, &head) != PARSE_DONE)
        return;
    span_take(&input, head.size);
    ssize_t size = measure(head.body, input, input.size);
    if (head.body.state == BODY_DATA)
        REQUIRE(size == (head.body.left <= input.size ? (ssize_t)head.body.left : -1));
    if (head.body.state == BODY_CHUNK_SIZE && size >= 0)
        REQUIRE(size >= 5 && memcmp(input.data + size - 4, "\r\n\r\n", 4) == 0);
    if (input.size <= SURELY_SHORT)
        REQUIRE(measure(head.body, input, 1) == size && measure(head.body, input, 7) == size);
}
