#include "helpers/egress/config.h"

/* The parts that hold no pointer. */
struct scalars {
    bool records_hosts;
    bool listens_inside;
    bool allows_public;
};

#define PACK_LIST(bundle, list)                                                                    \
    bundle_add(bundle, (list).items, (list).count * sizeof(*(list).items))

static void *take_list(struct bundle *bundle, size_t *count, size_t item_size)
{
    void *items = bundle_take(bundle, count);

    *count /= item_size;
    return items;
}

#define UNPACK_LIST(bundle, list)                                                                  \
    ((list).items = take_list(bundle, &(list).count, sizeof(*(list).items)))

struct proxy_scalars {
    bool is_set;
    bool has_user_info;
    struct target target;
};

static void pack_proxy(struct bundle *bundle, const struct proxy *proxy)
{
    struct proxy_scalars scalars = {proxy->is_set, proxy->user_info.data, proxy->target};

    bundle_add(bundle, &scalars, sizeof(scalars));
    bundle_add(bundle, proxy->user_info.data, proxy->user_info.size);
}

static struct proxy unpack_proxy(struct bundle *bundle)
{
    const struct proxy_scalars *scalars = bundle_take(bundle, NULL);
    struct proxy proxy = {scalars->is_set, .target = scalars->target};

    proxy.user_info.data = bundle_take(bundle, &proxy.user_info.size);
    if (!proxy.user_info.data && scalars->has_user_info)
        proxy.user_info = span_of("");
    return proxy;
}

void broker_config_pack(struct bundle *bundle, const struct broker_config *config)
{
    const struct upstream *upstream = &config->upstream;
    struct scalars scalars = {config->network.records_hosts, config->listens_inside,
                              config->network.allows_public};

    bundle_add(bundle, &scalars, sizeof(scalars));
    PACK_LIST(bundle, config->network.allow);
    PACK_LIST(bundle, config->network.deny);
    PACK_LIST(bundle, config->network.addresses);
    pack_proxy(bundle, &upstream->http);
    pack_proxy(bundle, &upstream->https);
    bundle_add_text(bundle, upstream->exceptions);
    bundle_add_text(bundle, config->hosts_file);
}

struct broker_config broker_config_unpack(struct bundle *bundle)
{
    const struct scalars *scalars = bundle_take(bundle, NULL);
    struct broker_config config = {
        {.allows_public = scalars->allows_public, .records_hosts = scalars->records_hosts},
        .listens_inside = scalars->listens_inside,
    };

    UNPACK_LIST(bundle, config.network.allow);
    UNPACK_LIST(bundle, config.network.deny);
    UNPACK_LIST(bundle, config.network.addresses);
    config.upstream.http = unpack_proxy(bundle);
    config.upstream.https = unpack_proxy(bundle);
    config.upstream.exceptions = bundle_take(bundle, NULL);
    config.hosts_file = bundle_take(bundle, NULL);
    return config;
}
