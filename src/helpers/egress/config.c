#include "helpers/egress/config.h"

/* The parts that hold no pointer. */
struct scalars {
    bool records_hosts;
    bool listens_inside;
    bool has_upstream;
    bool has_user_info;
    struct target upstream;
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

void broker_config_pack(struct bundle *bundle, const struct broker_config *config)
{
    const struct upstream *upstream = &config->upstream;
    struct scalars scalars = {config->network.records_hosts, config->listens_inside,
                              upstream->is_set, upstream->user_info.data, upstream->target};

    bundle_add(bundle, &scalars, sizeof(scalars));
    PACK_LIST(bundle, config->network.allow);
    PACK_LIST(bundle, config->network.deny);
    PACK_LIST(bundle, config->network.addresses);
    bundle_add(bundle, upstream->user_info.data, upstream->user_info.size);
    bundle_add_text(bundle, upstream->exceptions);
    bundle_add_text(bundle, config->hosts_file);
}

struct broker_config broker_config_unpack(struct bundle *bundle)
{
    const struct scalars *scalars = bundle_take(bundle, NULL);
    struct broker_config config = {{.records_hosts = scalars->records_hosts},
                                   {scalars->has_upstream, scalars->upstream},
                                   .listens_inside = scalars->listens_inside};
    struct span *user_info = &config.upstream.user_info;

    UNPACK_LIST(bundle, config.network.allow);
    UNPACK_LIST(bundle, config.network.deny);
    UNPACK_LIST(bundle, config.network.addresses);
    if (!(user_info->data = bundle_take(bundle, &user_info->size)) && scalars->has_user_info)
        *user_info = span_of("");
    config.upstream.exceptions = bundle_take(bundle, NULL);
    config.hosts_file = bundle_take(bundle, NULL);
    return config;
}
