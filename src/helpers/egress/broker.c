/*
 * The broker's life. It reads what the sandbox sends, so before that can happen it forgets the
 * caller's secrets and gives up all but TCP and UDP sockets (BROKER_CALLS in confine/filters).
 */
#include "helpers/egress/broker.h"

#include "base/io.h"
#include "base/privileges.h"
#include "base/units.h"
#include "helpers/egress/connection.h"
#include "helpers/egress/listeners.h"
#include "helpers/egress/routes.h"
#include "sandbox/linux/process.h"
#include "sandbox/linux/seccomp.h"
#include "sandbox/namespace/broker_sockets.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#define TICK_MS 100
#define LINGER_MS 5000
#define MAX_DESCRIPTORS 16384

static int leave_supervisor(const struct launch *launch, int setup, int link, struct error *err)
{
    if (process_become_helper(launch, "pinfold-egress", setup, link, err) < 0)
        return -1;
    /* splice has no MSG_NOSIGNAL. */
    return signal(SIGPIPE, SIG_IGN) == SIG_ERR ? fail_setup(err, "cannot ignore SIGPIPE") : 0;
}

static int acquire(struct broker *broker, int link, struct error *err)
{
    const struct timeval patience = {.tv_sec = 2};
    const struct trial *trial = broker->launch->trial;
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return fail_setup(err, "cannot read the limit on descriptors");
    broker->descriptor_limit = limit.rlim_cur = MIN(limit.rlim_max, MAX_DESCRIPTORS);
    if (setrlimit(RLIMIT_NOFILE, &limit) < 0 ||
        (broker->listeners = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        (broker->traffic = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        setsockopt(link, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0)
        return fail_setup(err, "cannot prepare the egress broker");
    /* Waking without pushing the client off its core moves bytes in fewer, larger batches. */
    if (sched_getscheduler(0) == SCHED_OTHER &&
        sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}) < 0 && errno != EPERM)
        return fail_setup(err, "cannot set the broker's scheduling");
    if (listeners_publish(broker, err) < 0 || privileges_shed(err) < 0)
        return -1;
    if (!network_has_egress(broker->authorizer.network))
        return 0;
    if ((broker->routes = routes_open()) < 0)
        return fail_setup(err, "cannot open the host's routing table");
    return resolver_open(&broker->resolver, trial ? trial->hosts_file : "/etc/hosts", err);
}

static int get_ready(struct broker *broker, int link, struct error *err)
{
    const struct launch *launch = broker->launch;

    if (acquire(broker, link, err) < 0 || privileges_freeze(err) < 0)
        return -1;
    if (launch_has(launch, LAYER_BROKER_FILTER) && seccomp_apply(WITH(FILTER_BROKER), err) < 0)
        return -1;
    if (launch->trial)
        launch->trial->broker_payload(launch->trial->context);
    if (network_has_egress(broker->authorizer.network) && !plan_uses_landlock(launch->plan) &&
        listeners_open_inside(broker, err) < 0)
        return -1;
    if (plumbing_order(broker->sandbox, ORDER_NO_MORE) < 0)
        return fail_setup(err, "cannot reach the sandbox");
    fd_close(&broker->sandbox);
    broker->sandbox = link;
    return 0;
}

static void tick(struct broker *broker)
{
    broker->short_of_descriptors = false;
    if (broker->resolver.lookups)
        resolver_work(&broker->resolver);
    connections_tick(broker);
}

/* Returns whether init is still there. */
static bool serve(struct broker *broker, double *next_tick)
{
    enum {
        LINK,
        TRAFFIC,
        LISTENERS,
        NAMES,
        RESOLVER,
        REFUSALS_V4,
        REFUSALS_V6,
        SOURCES
    };
    /* Without a network namespace there are no listeners, and the monitor brings each client. */
    bool is_handed = plan_uses_landlock(broker->launch->plan);
    struct pollfd events[SOURCES] = {
        [LINK] = {broker->sandbox, is_handed && connections_have_room(broker) ? POLLIN : 0, 0},
        [TRAFFIC] = {broker->traffic, POLLIN, 0},
        [LISTENERS] = {connections_have_room(broker) ? broker->listeners : -1, POLLIN, 0},
        [NAMES] = {broker->name_stub, POLLIN, 0},
        [RESOLVER] = {broker->resolver.epoll, POLLIN, 0},
        [REFUSALS_V4] = {broker->refusals[0], POLLIN, 0},
        [REFUSALS_V6] = {broker->refusals[1], POLLIN, 0},
    };
    bool is_idle =
        !broker->connections && !broker->resolver.lookups && !broker->short_of_descriptors;

    if (poll(events, SOURCES, is_idle ? -1 : TICK_MS) < 0)
        _exit(1);
    if (is_handed && events[LINK].revents)
        listeners_take_handed(broker);
    if (events[NAMES].revents)
        listeners_answer_names(broker);
    if (events[REFUSALS_V4].revents || events[REFUSALS_V6].revents || events[LINK].revents)
        listeners_note_refusals(broker);
    if (events[LISTENERS].revents || events[LINK].revents)
        listeners_accept(broker);
    if (events[TRAFFIC].revents) {
        broker->last_traffic = clock_ms();
        connections_serve(broker);
    }
    if (events[RESOLVER].revents)
        resolver_work(&broker->resolver);
    if (broker->resolver.has_news || clock_ms() >= *next_tick) {
        *next_tick = clock_ms() + TICK_MS;
        broker->resolver.has_news = false;
        tick(broker);
    }
    return !(events[LINK].revents & ~POLLIN);
}

void broker_main(const struct launch *launch, int setup, int link, struct broker_notes *notes)
{
    struct broker broker = {
        launch,
        {&launch->plan->policy->network, &notes->ledger, routes_is_own, .context = &broker.routes},
        .resolver.epoll = -1,
        .sandbox = setup,
        .name_stub = -1,
        .refusals = {-1, -1},
    };
    double next_tick = 0;

    if (leave_supervisor(launch, setup, link, &notes->error) < 0 ||
        get_ready(&broker, link, &notes->error) < 0)
        _exit(1);
    while (serve(&broker, &next_tick))
        continue;

    /* What the command sent before it exited is delivered, for as long as the server takes some. */
    fd_close(&broker.sandbox);
    broker.last_traffic = clock_ms();
    for (;;) {
        connections_close_finished(&broker);
        if (!broker.connections || clock_ms() > broker.last_traffic + LINGER_MS)
            break;
        serve(&broker, &next_tick);
    }
    _exit(0);
}
