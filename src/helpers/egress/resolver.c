#include "helpers/egress/resolver.h"

#include "base/io.h"
#include "base/loop.h"
#include "base/text.h"
#include "base/units.h"

#include <ares.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#define MAX_FILE ((size_t)8 << 20)
#define FILES_FRESH_MS 100
#define SUPERVISOR_PATIENCE_MS 100
#define MAX_LOOKUPS 4096
#define ANSWER_LIFE_MS 10000
#define FAILURE_LIFE_MS 1000

/* One for each name, shared by all the connections that want it. */
struct lookup {
    struct lookup *next;
    struct resolver *resolver;
    char name[MAX_HOST_NAME + 1];
    bool searches;
    size_t tries; /* of the spellings that searching gives */
    bool ended;
    double expires_at;
    struct answer answer;
};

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

    const char *const paths[NAME_FILE_COUNT] = {hosts_file, RESOLV_CONF_PATH};

    for (size_t i = 0; i < NAME_FILE_COUNT; i++)
        if ((resolver->files[i].fd = open(paths[i], O_RDONLY | O_CLOEXEC)) < 0 && errno != ENOENT &&
            errno != EACCES)
            return fail_setup(err, "cannot open %s", paths[i]);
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

/* Only when a look-up needs it, since the file can be large. Untouched pages cost nothing. */
static bool read_file(struct resolver *resolver, enum name_file which)
{
    typeof(resolver->files[0]) *file = &resolver->files[which];

    if (file->fd < 0)
        return true;
    if (!file->text && !(file->text = malloc(MAX_FILE)))
        return false;
    ssize_t size = read_all(file->fd, file->text, MAX_FILE);
    if (size < 0)
        return false;
    file->size = (size_t)size;
    fd_close(&file->fd);
    if (which == NAME_FILE_RESOLV_CONF)
        resolv_conf_parse((struct span){file->text, file->size, false}, &resolver->settings);
    return true;
}

/* Whoever waits for a name asks again, and so starts anew. */
static void forget_lookups(struct resolver *resolver)
{
    ares_cancel(resolver->channel);
    while (resolver->lookups) {
        struct lookup *lookup = resolver->lookups;
        resolver->lookups = lookup->next;
        free(lookup);
    }
    resolver->has_news = true;
}

static void take_changes(struct resolver *resolver, unsigned changed, struct fd_list *fds)
{
    size_t taken = 0;

    forget_lookups(resolver);
    for (size_t i = 0; i < NAME_FILE_COUNT && taken < fds->count; i++) {
        if (!(changed & 1U << i))
            continue;
        fd_close(&resolver->files[i].fd);
        resolver->files[i].fd = fd_take(&fds->items[taken++]);
    }
    /* If this fails, the servers stay as they were. */
    if ((changed & 1U << NAME_FILE_RESOLV_CONF) && read_file(resolver, NAME_FILE_RESOLV_CONF))
        ares_set_servers_csv(resolver->channel, resolver->settings.servers);
}

/* A supervisor that is busy or stopped is waited for once, and heard at a later look-up. */
static void follow_files(struct resolver *resolver)
{
    SCOPED(fd_list_close) struct fd_list fds = {0};
    unsigned char changed = 0;

    if (clock_ms() < resolver->fresh_until)
        return;
    if (!resolver->has_asked &&
        message_send(resolver->supervisor, &changed, 1, NULL, MSG_DONTWAIT) == 0)
        fd_wait(resolver->supervisor, POLLIN, SUPERVISOR_PATIENCE_MS);
    bool was_late = resolver->has_asked;
    resolver->has_asked =
        message_receive(resolver->supervisor, &changed, 1, &fds, MSG_DONTWAIT) < 0 &&
        errno == EAGAIN;
    resolver->fresh_until = was_late ? 0 : clock_ms() + FILES_FRESH_MS;
    if (changed)
        take_changes(resolver, changed, &fds);
}

static void end_lookup(struct lookup *lookup, const char *failure)
{
    lookup->ended = true;
    lookup->answer.failure = failure;
    lookup->expires_at = clock_ms() + (lookup->answer.count ? ANSWER_LIFE_MS : FAILURE_LIFE_MS);
    lookup->resolver->has_news = true;
}

static bool ask_next_spelling(struct lookup *lookup);

static void take_answer(void *context, int status, int timeouts, struct ares_addrinfo *found)
{
    struct lookup *lookup = context;

    (void)timeouts;
    for (struct ares_addrinfo_node *node = found ? found->nodes : NULL; node; node = node->ai_next)
        answer_add(&lookup->answer, address_from_socket(node->ai_addr));
    if (found)
        ares_freeaddrinfo(found);
    if (lookup->answer.count > 0 || status == ARES_ECANCELLED || status == ARES_ETIMEOUT ||
        !ask_next_spelling(lookup))
        end_lookup(lookup, ares_strerror(status == ARES_SUCCESS ? ARES_ENODATA : status));
}

/* As libc: a name with a dot is first tried as it is, and one without is tried so last. */
static bool ask_next_spelling(struct lookup *lookup)
{
    const struct ares_addrinfo_hints hints = {ARES_AI_NOSORT, AF_UNSPEC, SOCK_STREAM, 0};
    const struct resolv_conf *settings = &lookup->resolver->settings;
    size_t domains = lookup->searches ? settings->domain_count : 0;

    if (lookup->tries > domains)
        return false;
    size_t index = (lookup->tries++ + (strchr(lookup->name, '.') ? domains : 0)) % (domains + 1);
    const char *absolute = index < domains ? FORMAT(2 * sizeof(lookup->name) + 1, "%s.%s.",
                                                    lookup->name, settings->domains[index])
                                           : FORMAT(sizeof(lookup->name) + 1, "%s.", lookup->name);
    ares_getaddrinfo(lookup->resolver->channel, absolute, NULL, &hints, take_answer, lookup);
    return true;
}

static void start_lookup(struct resolver *resolver, struct lookup *lookup)
{
    if (!read_file(resolver, NAME_FILE_HOSTS) || !read_file(resolver, NAME_FILE_RESOLV_CONF)) {
        end_lookup(lookup, "/etc/hosts or " RESOLV_CONF_PATH " cannot be read");
        return;
    }
    hosts_find((struct span){resolver->files[NAME_FILE_HOSTS].text,
                             resolver->files[NAME_FILE_HOSTS].size, false},
               lookup->name, &lookup->answer);
    if (lookup->answer.count > 0)
        end_lookup(lookup, NULL);
    else
        ask_next_spelling(lookup);
}

bool resolver_ask(struct resolver *resolver, const char *name, bool searches, struct answer *answer)
{
    size_t count = 0;

    follow_files(resolver);
    struct lookup *lookup = resolver->lookups;
    for (; lookup && (lookup->searches != searches || strcmp(lookup->name, name) != 0);
         lookup = lookup->next)
        count++;
    if (!lookup) {
        lookup = count < MAX_LOOKUPS ? malloc(sizeof(*lookup)) : NULL;
        if (!lookup) {
            *answer = (struct answer){.failure = "too many names at once"};
            return true;
        }
        *lookup = (struct lookup){resolver->lookups, resolver, .searches = searches};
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
