/* The name stub's answers (RFC 1035). It forwards nothing, so a query carries no data out. */
#pragma once

#include "helpers/egress/authorize.h"

#define DNS_MAX_REPLY 512

struct dns_reply {
    char data[DNS_MAX_REPLY];
    size_t size;        /* 0 if the query deserves none */
    bool gives_address; /* then the next two say what for, and which */
    struct target name;
    struct address address;
};

void dns_answer(struct authorizer *authorizer, struct span query, struct dns_reply *reply);
