#include "helpers/egress/connection.h"

#include "base/io.h"
#include "base/units.h"
#include "helpers/egress/dial.h"
#include "helpers/egress/handshake.h"
#include "helpers/egress/listeners.h"
#include "helpers/egress/relay.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#define MAX_CONNECTIONS 4096
#define RESERVED_DESCRIPTORS 64
#define REQUEST_MS 10000
#define DRAIN_MS 5000
#define LEAVING_MS 2000
#define TURN 32 /* steps, before the other connections get theirs */

enum phase {
    PHASE_TALKING,  /* the handshake reads the client */
    PHASE_DRAINING, /* the last server is finishing its answers, before `after_drain` */
    PHASE_DIALING,
    PHASE_RELAYING,
    PHASE_LEAVING, /* closing at once could reset the connection before the refusal is read */
    PHASE_CLOSED,
};

struct connection {
    struct connection *next;
    struct connection **link;
    struct broker *broker;
    enum phase phase;
    enum step after_drain;
    bool is_published;
    bool is_aborted;
    bool frames_replies; /* the server at hand was dialled for plain proxy requests */
    double deadline;     /* or 0 */

    int client;
    int server;
    struct handshake handshake;
    struct dial dial;
    struct relay up;
    struct relay down;
};

static void enter(struct connection *connection, enum phase phase, double patience_ms)
{
    connection->phase = phase;
    connection->deadline = patience_ms > 0 ? clock_ms() + patience_ms : 0;
}

/* By a reset, so that neither side takes a stream that was cut short for a whole one. */
static void abort_connection(struct connection *connection)
{
    connection->is_aborted = true;
    enter(connection, PHASE_CLOSED, 0);
}

static void leave(struct connection *connection)
{
    struct handshake *handshake = &connection->handshake;

    if (buffer_size(&handshake->refusal) == 0 && connection->phase != PHASE_DRAINING) {
        abort_connection(connection);
        return;
    }
    traffic_close(connection->broker->traffic, &connection->server, true);
    relay_release(&connection->down);
    if (buffer_add(&handshake->to_client, buffer_span(&handshake->refusal)) < 0)
        abort_connection(connection);
    else
        enter(connection, PHASE_LEAVING, LEAVING_MS);
}

static void start_dialing(struct connection *connection)
{
    const struct target *target = &connection->handshake.target;
    bool inside = connection->is_published;

    traffic_close(connection->broker->traffic, &connection->server, true);
    replies_clear(&connection->handshake.replies);
    connection->frames_replies = connection->handshake.via == VIA_REQUESTS;
    connection->dial =
        (struct dial){*target, inside, connection->handshake.route, connection, .fd = -1};
    enter(connection, PHASE_DIALING, 0);
}

static void finish_draining(struct connection *connection)
{
    if (connection->after_drain == STEP_DIAL)
        start_dialing(connection);
    else
        leave(connection);
}

static void follow(struct connection *connection, enum step step)
{
    bool ends_server = step == STEP_DIAL || step == STEP_REFUSE;
    bool must_drain = ends_server && connection->server >= 0 && connection->handshake.requests > 0;

    if (step == STEP_NAMED)
        listeners_open_for_name(connection->broker, connection->handshake.target,
                                connection->handshake.fake_address);
    if (ends_server && connection->down.done) {
        enter(connection, PHASE_CLOSED, 0);
    } else if (must_drain && connection->handshake.body.state != BODY_ENDED) {
        abort_connection(connection);
    } else if (must_drain) {
        /* Replies in a tunnel are not framed: a server told that no more comes marks their end. */
        if (!connection->frames_replies)
            shutdown(connection->server, SHUT_WR);
        connection->after_drain = step;
        enter(connection, PHASE_DRAINING, connection->frames_replies ? 0 : DRAIN_MS);
    } else if (step == STEP_DIAL) {
        start_dialing(connection);
    } else if (step == STEP_REFUSE) {
        leave(connection);
    } else {
        enter(connection, step == STEP_RELAY ? PHASE_RELAYING : PHASE_TALKING, 0);
    }
}

/* Each of the steps below returns whether it got anywhere. */

static bool dial(struct connection *connection)
{
    struct dial *attempt = &connection->dial;
    enum dial_outcome outcome = dial_advance(attempt, connection->broker);

    connection->deadline = attempt->deadline;
    if (outcome == DIAL_PENDING)
        return false;
    connection->server = fd_take(&attempt->fd);
    if (outcome == DIAL_FAILED)
        follow(connection,
               handshake_dial_failed(&connection->handshake, attempt->cause, attempt->reason));
    else if (connection->is_published)
        follow(connection, STEP_RELAY);
    else
        follow(connection, handshake_dial_succeeded(&connection->handshake));
    return true;
}

/* One direction ending leaves the other open: a half-close is passed on as one. */
static bool react(struct connection *connection, struct relay *relay, enum relay_event event,
                  int sink)
{
    const struct relay *other = relay == &connection->up ? &connection->down : &connection->up;

    if (event == RELAY_ENDED && other->sink_was_reset)
        event = RELAY_RESET;
    if (event == RELAY_RESET)
        abort_connection(connection);
    if (event == RELAY_ENDED)
        shutdown(sink, SHUT_WR);
    if (event == RELAY_ENDED || event == RELAY_UNWANTED)
        relay->done = true;
    return event != RELAY_BLOCKED && event != RELAY_EMPTY;
}

static void end_patience(struct connection *connection)
{
    connection->handshake.has_paused = true;
    connection->deadline = 0;
}

static bool talk(struct connection *connection)
{
    struct handshake *handshake = &connection->handshake;
    enum relay_event event = relay_flush(&connection->up, connection->server);

    if (event != RELAY_EMPTY)
        return react(connection, &connection->up, event, connection->server);
    enum step step = handshake->phase(handshake);
    if (step != STEP_WAIT) {
        follow(connection, step);
        return true;
    }
    double patience = handshake_patience(handshake);
    if (connection->deadline == 0 && (patience > 0 || handshake_is_owed(handshake)))
        connection->deadline = clock_ms() + (patience > 0 ? patience : REQUEST_MS);
    event = relay_read(&handshake->input, connection->client);
    if (event == RELAY_ENDED && patience > 0) {
        end_patience(connection);
        return true;
    }
    if (event == RELAY_ENDED && connection->server < 0)
        enter(connection, PHASE_CLOSED, 0);
    return react(connection, &connection->up, event, connection->server);
}

static bool step_up(struct connection *connection)
{
    if (connection->phase == PHASE_DIALING)
        return dial(connection);
    if (connection->up.done || connection->phase == PHASE_DRAINING)
        return false;
    if (connection->phase == PHASE_TALKING)
        return talk(connection);
    if (connection->phase == PHASE_LEAVING) {
        SCOPED(buffer_clear) struct buffer ignored = {0};
        return react(connection, &connection->up, relay_read(&ignored, connection->client), -1);
    }
    enum relay_event event = relay_flush(&connection->up, connection->server);
    if (event == RELAY_EMPTY)
        event = relay_pump(&connection->up, connection->client, connection->server,
                           &(uint64_t){UINT64_MAX});
    return react(connection, &connection->up, event, connection->server);
}

/* Heads and chunk lines are read; the data between them passes unread. */
static enum relay_event read_server(struct connection *connection)
{
    struct replies *replies = &connection->handshake.replies;
    uint64_t size = connection->frames_replies ? replies_may_pass(replies) : UINT64_MAX;

    if (size > 0) {
        enum relay_event event =
            relay_pump(&connection->down, connection->server, connection->client, &size);
        replies_passed(replies, connection->frames_replies ? size : 0);
        return event;
    }
    enum parse outcome = replies_advance(replies, &connection->handshake.to_client);
    if (outcome == PARSE_INCOMPLETE)
        return relay_read(&replies->input, connection->server);
    return outcome == PARSE_DONE ? RELAY_MOVED : RELAY_ENDED;
}

static bool step_down(struct connection *connection)
{
    bool is_draining = connection->phase == PHASE_DRAINING;
    bool is_framed = connection->frames_replies;

    if (connection->down.done || connection->phase == PHASE_CLOSED)
        return false;
    enum relay_event event = relay_flush(&connection->down, connection->client);
    if (event == RELAY_EMPTY && is_draining && is_framed &&
        replies_are_settled(&connection->handshake.replies)) {
        finish_draining(connection);
        return true;
    }
    if (event == RELAY_EMPTY && connection->phase == PHASE_LEAVING)
        event = RELAY_ENDED;
    else if (event == RELAY_EMPTY && connection->server >= 0)
        event = read_server(connection);

    if (is_draining && !is_framed && event == RELAY_MOVED)
        enter(connection, PHASE_DRAINING, DRAIN_MS);
    if (is_draining && !is_framed && event == RELAY_ENDED) {
        finish_draining(connection);
        return true;
    }
    /* No other server's reply, and no refusal, may follow one that ends with the stream. */
    if (is_draining && (event == RELAY_ENDED || event == RELAY_UNWANTED))
        enter(connection, PHASE_LEAVING, LEAVING_MS);
    return react(connection, &connection->down, event, connection->client);
}

static void advance(struct connection *connection)
{
    for (int steps = 0; connection->phase != PHASE_CLOSED; steps++) {
        bool moved = step_up(connection);
        moved |= step_down(connection);
        if (connection->up.done && connection->down.done)
            enter(connection, PHASE_CLOSED, 0);
        if (!moved)
            return;
        if (steps == TURN) {
            traffic_requeue(connection->broker->traffic, connection->client, connection);
            traffic_requeue(connection->broker->traffic, connection->server, connection);
            return;
        }
    }
}

static void free_if_closed(struct connection *connection)
{
    if (connection->phase != PHASE_CLOSED)
        return;
    *connection->link = connection->next;
    if (connection->next)
        connection->next->link = connection->link;
    connection->broker->connection_count--;
    traffic_close(connection->broker->traffic, &connection->client, !connection->is_aborted);
    traffic_close(connection->broker->traffic, &connection->server, !connection->is_aborted);
    traffic_close(connection->broker->traffic, &connection->dial.fd, false);
    relay_release(&connection->up);
    relay_release(&connection->down);
    handshake_release(&connection->handshake);
    free(connection);
}

/* Those beyond it wait in the listeners' queues. */
bool connections_have_room(const struct broker *broker)
{
    return broker->connection_count < MAX_CONNECTIONS && !broker->short_of_descriptors &&
           2 * broker->connection_count + broker->listener_count + RESERVED_DESCRIPTORS <
               broker->descriptor_limit;
}

void connection_open(struct broker *broker, int client, enum listener_kind kind,
                     const struct target *target)
{
    struct connection *connection = malloc(sizeof(*connection));

    if (!connection) {
        close(client);
        return;
    }
    *connection = (struct connection){broker->connections, &broker->connections, broker,
                                      .client = client,    .server = -1,         .dial.fd = -1};
    connection->is_published = kind == LISTENER_PUBLISHED;
    if (connection->next)
        connection->next->link = &connection->next;
    broker->connections = connection;
    broker->connection_count++;

    handshake_init(&connection->handshake, &broker->authorizer, &broker->config.upstream);
    connection->up = (struct relay){&connection->handshake.to_server, .pipe = {-1, -1}};
    connection->down = (struct relay){&connection->handshake.to_client, .pipe = {-1, -1}};
    if (traffic_watch(broker->traffic, client, connection) < 0)
        abort_connection(connection);
    else if (kind == LISTENER_NAME_STUB)
        handshake_begin_queries(&connection->handshake);
    else if (kind != LISTENER_PROXY)
        follow(connection, handshake_begin_tunnel(&connection->handshake, target));
    advance(connection);
    free_if_closed(connection);
}

void connections_serve(struct broker *broker)
{
    struct epoll_event events[64];
    int count = epoll_wait(broker->traffic, events, COUNT_OF(events), 0);

    for (int i = 0; i < count; i++) {
        struct connection *connection = events[i].data.ptr;
        if (!connection)
            continue;
        /* One call serves both of its sockets, and may free it. */
        for (int later = i + 1; later < count; later++)
            if (events[later].data.ptr == connection)
                events[later].data.ptr = NULL;
        advance(connection);
        free_if_closed(connection);
    }
}

void connections_tick(struct broker *broker)
{
    double now = clock_ms();

    for (struct connection *connection = broker->connections, *next; connection;
         connection = next) {
        bool is_overdue = connection->deadline != 0 && connection->deadline <= now;
        next = connection->next;
        if (is_overdue && connection->phase == PHASE_TALKING &&
            handshake_patience(&connection->handshake) > 0) {
            /* What has come meanwhile is read first. */
            advance(connection);
            if (connection->phase == PHASE_TALKING &&
                handshake_patience(&connection->handshake) > 0)
                end_patience(connection);
            advance(connection);
        } else if (connection->phase != PHASE_DIALING && is_overdue) {
            enter(connection, PHASE_CLOSED, 0);
        } else if (connection->phase == PHASE_DIALING &&
                   (is_overdue || connection->dial.state == DIAL_RESOLVING)) {
            advance(connection);
        }
        free_if_closed(connection);
    }
}

static bool owes_bytes(const struct connection *connection)
{
    const struct relay *relay = connection->is_published ? &connection->down : &connection->up;
    int inside = connection->is_published ? connection->server : connection->client;
    char byte;

    if (relay->done || connection->phase == PHASE_LEAVING)
        return false;
    if (relay->piped > 0 || buffer_size(relay->backlog) > 0 ||
        (connection->phase == PHASE_DIALING && buffer_size(&connection->handshake.input) > 0))
        return true;
    ssize_t unread = recv(inside, &byte, 1, MSG_PEEK);
    return unread > 0 || (unread < 0 && errno == EAGAIN);
}

void connections_close_finished(struct broker *broker)
{
    for (struct connection *connection = broker->connections, *next; connection;
         connection = next) {
        next = connection->next;
        if (!owes_bytes(connection))
            enter(connection, PHASE_CLOSED, 0);
        free_if_closed(connection);
    }
}
