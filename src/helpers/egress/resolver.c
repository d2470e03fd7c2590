#include "helpers/egress/resolver.h"

#include "base/io.h"
#include "base/text.h"
#include "base/units.h"

#include <ares.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#define MAX_HOSTS_FILE ((size_t)8 << 20)
#define MAX_LOOKUPS 4096
#define ANSWER_LIFE_MS 10000
#define FAILURE_LIFE_MS 1000

/* One for each name, shared by all the connections that want it. */
struct lookup {
    struct lookup *next;
    struct resolver *resolver;
    char name[MAX_HOST_NAME + 1];
    bool ended;
    double expires_at;
    struct answer answer;
};

/* Many hosts have an IPv6 route that leads nowhere; but the last places are kept for IPv6. */
static void add_address(struct answer *answer, struct address address)
{
    size_t ipv4 = 0;

    while (ipv4 < answer->count && address_is_ipv4(&answer->addresses[ipv4]))
        ipv4++;
    bool is_ipv4 = address_is_ipv4(&address);
    if ((is_ipv4 ? ipv4 : answer->count - ipv4) == RESOLVER_MAX_ADDRESSES / 2)
        return;
    size_t at = is_ipv4 ? ipv4 : answer->count;
    memmove(&answer->addresses[at + 1], &answer->addresses[at],
            (answer->count++ - at) * sizeof(address));
    answer->addresses[at] = address;
}

static struct span take_word(struct span *line)
{
    *line = span_trim(*line, " \t\r");
    return span_take_until(line, " \t");
}

void hosts_find(struct span hosts, const char *name, struct answer *answer)
{
    for (; hosts.size > 0; span_take(&hosts, 1)) {
        struct span whole = span_take_until(&hosts, "\n");
        struct span line = span_take_until(&whole, "#");
        struct span first = take_word(&line);
        struct target found;
        bool names_it = false;
        while (line.size > 0 && !names_it)
            names_it = span_equals_nocase(take_word(&line), name);
        if (names_it && target_set_host(&found, first) == 0 && target_is_address(&found))
            add_address(answer, found.address);
    }
}

static void watch_socket(void *context, ares_socket_t fd, int readable, int writable)
{
    const struct resolver *resolver = context;
    struct epoll_event event = {(readable ? EPOLLIN : 0U) | (writable ? EPOLLOUT : 0U), {.fd = fd}};

    /* A socket that cannot be watched makes its queries time out. */
    epoll_ctl(resolver->epoll, EPOLL_CTL_DEL, fd, NULL);
    if (event.events)
        epoll_ctl(resolver->epoll, EPOLL_CTL_ADD, fd, &event);
}

int resolver_open(struct resolver *resolver, const char *hosts_file, struct error *err)
{
    static char dns_only[] = "b";
    struct ares_options options = {
        .flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES,
        .timeout = 2500,
        .tries = 3,
        .lookups = dns_only,
        .sock_state_cb = watch_socket,
        .sock_state_cb_data = resolver,
    };

    resolver->hosts_file = open(hosts_file, O_RDONLY | O_CLOEXEC);
    if (resolver->hosts_file < 0 && errno != ENOENT)
        return fail_setup(err, "cannot open %s", hosts_file);
    if ((resolver->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0)
        return fail_setup(err, "cannot start the resolver");
    int status =
        ares_init_options(&resolver->channel, &options,
                          ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_LOOKUPS |
                              ARES_OPT_DOMAINS | ARES_OPT_SOCK_STATE_CB);
    if (status != ARES_SUCCESS)
        return fail(err, E_SETUP_FAILED, "cannot start the resolver: %s", ares_strerror(status));
    return 0;
}

/* Only at the first look-up, since the file can be large. Untouched pages cost nothing. */
static bool read_hosts(struct resolver *resolver)
{
    if (resolver->hosts_file < 0)
        return true;
    if (!resolver->hosts && !(resolver->hosts = malloc(MAX_HOSTS_FILE)))
        return false;
    ssize_t size = read_all(resolver->hosts_file, resolver->hosts, MAX_HOSTS_FILE);
    if (size < 0)
        return false;
    resolver->hosts_size = (size_t)size;
    fd_close(&resolver->hosts_file);
    return true;
}

static void end_lookup(struct lookup *lookup, const char *failure)
{
    lookup->ended = true;
    lookup->answer.failure = failure;
    lookup->expires_at = clock_ms() + (lookup->answer.count ? ANSWER_LIFE_MS : FAILURE_LIFE_MS);
    lookup->resolver->has_news = true;
}

static void take_answer(void *context, int status, int timeouts, struct ares_addrinfo *found)
{
    struct lookup *lookup = context;

    (void)timeouts;
    for (struct ares_addrinfo_node *node = found ? found->nodes : NULL; node; node = node->ai_next)
        add_address(&lookup->answer, address_from_socket(node->ai_addr));
    if (found)
        ares_freeaddrinfo(found);
    end_lookup(lookup, ares_strerror(status == ARES_SUCCESS ? ARES_ENODATA : status));
}

static void start_lookup(struct resolver *resolver, struct lookup *lookup)
{
    const struct ares_addrinfo_hints hints = {ARES_AI_NOSORT, AF_UNSPEC, SOCK_STREAM, 0};
    const char *absolute = FORMAT(sizeof(lookup->name) + 1, "%s.", lookup->name);

    if (!read_hosts(resolver)) {
        end_lookup(lookup, "/etc/hosts cannot be read");
        return;
    }
    hosts_find((struct span){resolver->hosts, resolver->hosts_size, false}, lookup->name,
               &lookup->answer);
    if (lookup->answer.count > 0)
        end_lookup(lookup, NULL);
    else
        ares_getaddrinfo(resolver->channel, absolute, NULL, &hints, take_answer, lookup);
}

bool resolver_ask(struct resolver *resolver, const char *name, struct answer *answer)
{
    struct lookup *lookup = resolver->lookups;
    size_t count = 0;

    for (; lookup && strcmp(lookup->name, name) != 0; lookup = lookup->next)
        count++;
    if (!lookup) {
        lookup = count < MAX_LOOKUPS ? malloc(sizeof(*lookup)) : NULL;
        if (!lookup) {
            *answer = (struct answer){.failure = "too many names at once"};
            return true;
        }
        *lookup = (struct lookup){resolver->lookups, resolver, .ended = false};
        text_append(lookup->name, sizeof(lookup->name), "%s", name);
        resolver->lookups = lookup;
        start_lookup(resolver, lookup);
    }
    *answer = lookup->answer;
    return lookup->ended;
}

void resolver_work(struct resolver *resolver)
{
    struct epoll_event events[8];
    int count = epoll_wait(resolver->epoll, events, COUNT_OF(events), 0);
    double now = clock_ms();

    for (struct lookup **link = &resolver->lookups; *link;) {
        struct lookup *lookup = *link;
        if (lookup->ended && lookup->expires_at < now) {
            *link = lookup->next;
            free(lookup);
        } else {
            link = &lookup->next;
        }
    }
    for (int i = 0; i < count; i++)
        ares_process_fd(resolver->channel,
                        events[i].events & ~(uint32_t)EPOLLOUT ? events[i].data.fd
                                                               : ARES_SOCKET_BAD,
                        events[i].events & EPOLLOUT ? events[i].data.fd : ARES_SOCKET_BAD);
    ares_process_fd(resolver->channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
}
