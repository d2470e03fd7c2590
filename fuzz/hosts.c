/* A hosts file gives a bounded answer, IPv4 first, and only for a name that it holds. */
#include "fuzz.h"

#include "helpers/egress/name_files.h"

#define NAME "a.test"

static bool mentions_name(struct span text)
{
    while (text.size > 0 && !span_take_prefix_nocase(&text, NAME))
        span_take(&text, 1);
    return text.size > 0;
}

void fuzz(struct span input)
{
    SCOPED(buffer_clear) struct buffer closed = {0};
    struct answer answer = {0};
    struct answer again = {0};

    hosts_find(input, NAME, &answer);
    REQUIRE(answer.count <= RESOLVER_MAX_ADDRESSES);
    for (size_t i = 1; i < answer.count; i++)
        REQUIRE(address_is_ipv4(&answer.addresses[i - 1]) ||
                !address_is_ipv4(&answer.addresses[i]));

    /* Neither a comment nor a final newline changes anything. */
    REQUIRE(buffer_add(&closed, input) == 0 && buffer_add(&closed, span_of("#\n")) == 0);
    REQUIRE(answer.count == 0 || mentions_name(buffer_span(&closed)));
    hosts_find(buffer_span(&closed), NAME, &again);
    REQUIRE(again.count == answer.count);
    for (size_t i = 0; i < answer.count; i++)
        REQUIRE(address_equal(&answer.addresses[i], &again.addresses[i]));
}
