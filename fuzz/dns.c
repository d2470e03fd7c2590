/* The stub gives an address only for an allowed name, and that address leads back to the name. */
#include "fuzz.h"

#include "helpers/egress/dns.h"

#include <arpa/nameser.h>

#define RECORD_SIZE 16

void fuzz(struct span input)
{
    SCOPED(authorizer_release) struct authorizer authorizer = fuzz_authorizer();
    struct dns_reply reply;

    dns_answer(&authorizer, input, &reply);
    if (reply.size == 0)
        return;
    REQUIRE(reply.size >= NS_HFIXEDSZ && reply.size <= DNS_MAX_REPLY);
    REQUIRE(memcmp(reply.data, input.data, 2) == 0 && reply.data[7] == reply.gives_address);
    size_t question = reply.size - NS_HFIXEDSZ - (reply.gives_address ? RECORD_SIZE : 0);
    REQUIRE(memcmp(reply.data + NS_HFIXEDSZ, input.data + NS_HFIXEDSZ, question) == 0);

    if (reply.gives_address) {
        struct target target = {.address = reply.address};
        fuzz_check_target(&reply.name);
        REQUIRE(fuzz_is_allowed(&reply.name));
        REQUIRE(authorize_target(&authorizer, &target) && target_same_host(&target, &reply.name));
    }

    /* Were a reply answered, two stubs could be set talking for ever. */
    struct dns_reply echo;
    dns_answer(&authorizer, (struct span){reply.data, reply.size, false}, &echo);
    REQUIRE(echo.size == 0);
}
