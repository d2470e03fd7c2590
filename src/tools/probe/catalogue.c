#include "tools/probe/catalogue.h"

#define ROW(id, name, controls) {&PROBE_##id, (name), (controls)},
static const struct row {
    const struct probe *probe;
    const char *name;
    control_set controls;
} COMMON[] = {COMMON_PROBES(ROW)}, MONITOR[] = {MONITOR_PROBES(ROW)};

/* The reason that a result would give, though its policy asked for all that it can. */
static const char *find_lack(const struct backend *backend, control_set controls)
{
    for (enum control control = 0; control < CONTROL_COUNT; control++)
        if ((controls & CONTROL_BIT(control)) && backend->lacks[control])
            return backend->lacks[control];
    return NULL;
}

static void adapt_to_landlock(struct probe *probe)
{
    const struct difference *other = &probe->landlock;

    probe->lacking = other->lacking ? other->lacking : probe->lacking;
    probe->landlock_abi = 0;
    if (other->goal)
        probe->goal = other->goal;
    if (other->control)
        probe->control = other->control;
    if (other->setup.payload)
        probe->setup = other->setup;
    if (other->layers) {
        probe->setup.layers = other->layers;
        probe->setup.always_off = probe->setup.open_is_bare = 0;
        probe->setup.confined[0] = probe->setup.open[0] = NULL;
    }
    if (other->check_host)
        probe->check_host = other->check_host;
}

bool catalogue_get(const struct backend *backend, size_t index, struct probe *probe)
{
    bool shares_host = !backend->abilities.own_root;
    size_t shared = COUNT_OF(COMMON);

    if (index >= shared + (shares_host ? COUNT_OF(MONITOR) : 0))
        return false;
    const struct row *row = index < shared ? &COMMON[index] : &MONITOR[index - shared];
    *probe = *row->probe;
    probe->name = row->name;
    probe->controls = row->controls;
    probe->lacking = find_lack(backend, row->controls);
    if (shares_host)
        adapt_to_landlock(probe);
    return true;
}
