/* A hello gives the same name however it is cut into records. */
#include "fuzz.h"

#include "helpers/egress/parse.h"

struct reading {
    enum parse outcome;
    bool has_name;
    struct target name;
};

static struct reading read_hello(struct span bytes)
{
    struct reading reading = {0};

    reading.outcome = tls_parse_hello(bytes, &reading.name, &reading.has_name);
    return reading;
}

static void add_record_for_each_byte(struct buffer *out, struct span records)
{
    while (records.size > 0) {
        span_take(&records, 3);
        struct span fragment = span_take_counted(&records, 2);
        for (size_t i = 0; i < fragment.size; i++) {
            char record[] = {TLS_HANDSHAKE_RECORD, TLS_MAJOR_VERSION, 1, 0, 1, fragment.data[i]};
            REQUIRE(buffer_add(out, (struct span){record, sizeof(record), false}) == 0);
        }
    }
}

void fuzz(struct span input)
{
    SCOPED(buffer_clear) struct buffer records = {0};
    struct reading whole = read_hello(input);
    enum parse early = read_hello(fuzz_start(input, input.size / 2)).outcome;

    REQUIRE(early == PARSE_INCOMPLETE || early == whole.outcome);
    if (whole.outcome != PARSE_DONE)
        return;
    if (whole.has_name)
        fuzz_check_target(&whole.name);
    add_record_for_each_byte(&records, input);
    struct reading split = read_hello(buffer_span(&records));
    REQUIRE(split.outcome == PARSE_DONE && split.has_name == whole.has_name);
    REQUIRE(target_same_host(&split.name, &whole.name));
}
