#include "helpers/egress/name_stub.h"

#include "base/loop.h"
#include "helpers/helper.h"

#include <unistd.h>

bool name_stub_receive(int stub, struct authorizer *authorizer, struct query *query)
{
    char bytes[DNS_MAX_REPLY];

    query->asker.size = sizeof(query->asker.v6);
    ssize_t size = recvfrom(stub, bytes, sizeof(bytes), 0, &query->asker.any, &query->asker.size);
    if (size >= 0)
        dns_answer(authorizer, (struct span){bytes, (size_t)size, false}, &query->reply);
    return size >= 0;
}

void name_stub_reply(int stub, const struct query *query)
{
    if (query->reply.size > 0)
        sendto(stub, query->reply.data, query->reply.size, 0, &query->asker.any, query->asker.size);
}

void report_denial(const struct denial *denial)
{
    report_send((struct report_header){DENIED_NETWORK}, denial->target, denial->hint);
}

void name_stub_main(void)
{
    static struct helper_setup setup;
    static const struct network NOTHING;
    struct authorizer authorizer = {&NOTHING, .report = report_denial};
    struct query query;

    helper_begin(NAME_STUB_NAME, &setup);
    helper_confine(&setup, 0, true);
    int stub = setup.sockets.items[0];
    while (fd_wait(stub, POLLIN, -1) >= 0)
        if (name_stub_receive(stub, &authorizer, &query))
            name_stub_reply(stub, &query);
    _exit(1);
}
