/* Each message is taken whole and no sooner, and a request gives a proper host and port. */
#include "fuzz.h"

#include "helpers/egress/parse.h"

void fuzz(struct span input)
{
    struct span rest = input;
    struct target target;

    if (socks_parse_greeting(&rest) != PARSE_DONE)
        return;
    struct span cut = fuzz_start(input, input.size - rest.size - 1);
    REQUIRE(socks_parse_greeting(&cut) == PARSE_INCOMPLETE);

    input = rest;
    if (socks_parse_request(&rest, &target) != PARSE_DONE)
        return;
    REQUIRE(target.port != 0);
    fuzz_check_target(&target);
    cut = fuzz_start(input, input.size - rest.size - 1);
    REQUIRE(socks_parse_request(&cut, &target) == PARSE_INCOMPLETE);
}
