#include "helpers/egress/host_ports.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

struct port_set {
    bool has[UINT16_MAX + 1];
};

static int add_table(struct port_set *set, const char *path)
{
    FILE *table = fopen(path, "re");
    char line[256], port[5], state[3];

    if (!table)
        return -1;
    while (fgets(line, sizeof(line), table))
        if (sscanf(line, "%*s %*[0-9A-F]:%4s %*s %2s", port, state) == 2 &&
            strtoul(state, NULL, 16) == TCP_LISTEN)
            set->has[(uint16_t)strtoul(port, NULL, 16)] = true;
    return fclose(table);
}

struct port_set *host_ports_find(struct arena *arena)
{
    struct port_set *set = arena_alloc(arena, 1, sizeof(*set));

    if (!set || add_table(set, "/proc/net/tcp") < 0 ||
        (add_table(set, "/proc/net/tcp6") < 0 && errno != ENOENT))
        return NULL;
    return set;
}

uint16_t port_set_next(const struct port_set *set, uint16_t port)
{
    while (++port != 0 && !set->has[port])
        continue;
    return port;
}
