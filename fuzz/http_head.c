/* A head that is accepted has one reading: one end, one Host and one way of framing. */
#include "fuzz.h"

#include "helpers/egress/parse.h"

static void check_fields(const struct http_head *head)
{
    struct span fields = head->fields;
    struct span line;
    unsigned hosts = 0;
    unsigned framings = 0;

    while (http_next_field(&fields, &line)) {
        REQUIRE(!memchr(line.data, '\r', line.size) && !memchr(line.data, '\0', line.size));
        struct span name = span_take_until(&line, ": \t");
        REQUIRE(name.size > 0 && span_take_prefix_nocase(&line, ":"));
        hosts += span_equals_nocase(name, "Host");
        framings += span_equals_nocase(name, "Content-Length") ||
                    span_equals_nocase(name, "Transfer-Encoding");
    }
    REQUIRE(hosts == head->has_host);
    REQUIRE(framings == 1 || (framings == 0 && head->body.state == BODY_ENDED));
}

void fuzz(struct span input)
{
    struct http_head head;
    struct http_head again;
    enum parse early = http_recognise(fuzz_start(input, input.size / 2));

    REQUIRE(early == PARSE_INCOMPLETE || early == http_recognise(input));
    if (http_parse_head(input, &head) != PARSE_DONE)
        return;
    check_fields(&head);
    REQUIRE(http_parse_head(fuzz_start(input, head.size - 1), &again) == PARSE_INCOMPLETE);
    REQUIRE(http_parse_head(fuzz_start(input, head.size), &again) == PARSE_DONE);
    REQUIRE(again.size == head.size);
}
