/* The resolver is given only addresses for servers, and only names for search domains. */
#include "fuzz.h"

#include "helpers/egress/name_files.h"

void fuzz(struct span input)
{
    struct resolv_conf settings;
    struct target host;

    resolv_conf_parse(input, &settings);
    struct span servers = span_of(settings.servers);
    do
        REQUIRE(target_set_host(&host, span_take_until(&servers, ",")) == 0 &&
                target_is_address(&host));
    while (span_take_prefix_nocase(&servers, ","));
    for (size_t i = 0; i < settings.domain_count; i++)
        REQUIRE(target_set_host(&host, span_of(settings.domains[i])) == 0 &&
                !target_is_address(&host));
}
