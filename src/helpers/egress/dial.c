#include "helpers/egress/dial.h"

#include "base/net/socket_request.h"
#include "base/text.h"
#include "base/units.h"
#include "helpers/egress/relay.h"

#include <errno.h>
#include <string.h>

#define LAST_ADDRESS_MS 30000
#define OTHER_ADDRESS_MS 4000

static enum dial_outcome give_up(struct dial *dial, int cause, const char *reason)
{
    dial->cause = cause;
    dial->reason = reason ? reason : strerror(cause);
    return DIAL_FAILED;
}

static const struct target *next_hop(const struct dial *dial, const struct broker *broker)
{
    return dial->via_upstream ? &broker->config.upstream.target : &dial->target;
}

/* The upstream proxy is the caller's own choice, and a published port leads inside. */
static enum dial_outcome find_addresses(struct dial *dial, struct broker *broker)
{
    const struct target *hop = next_hop(dial, broker);
    struct answer *answer = &dial->answer;

    if (target_is_address(hop))
        *answer = (struct answer){{hop->address}, .count = 1};
    else if (target_is_loopback(hop))
        *answer = (struct answer){{IPV4(127, 0, 0, 1), IPV6_LOOPBACK}, .count = 2};
    else if (!resolver_ask(&broker->resolver, hop->name, answer))
        return DIAL_PENDING;
    if (answer->count == 0)
        return give_up(dial, EHOSTUNREACH, answer->failure);
    if (!dial->via_upstream && !dial->inside)
        answer->count =
            authorize_addresses(&broker->authorizer, hop, answer->addresses, answer->count);
    if (answer->count == 0)
        return give_up(dial, 0, NULL);
    dial->state = DIAL_CONNECTING;
    return DIAL_PENDING;
}

static int open_socket(struct dial *dial, const struct broker *broker, sa_family_t family)
{
    bool is_last = dial->next + 1 == dial->answer.count;

    dial->deadline = clock_ms() + (is_last ? LAST_ADDRESS_MS : OTHER_ADDRESS_MS);
    dial->fd = dial->inside
                   ? socket_request(broker->sandbox, family == AF_INET ? SOCKET_TCP4 : SOCKET_TCP6)
                   : socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return dial->fd < 0 ? -1 : traffic_watch(broker->traffic, dial->fd, dial->owner);
}

/* Calling connect again tells how the first call has ended. */
static enum dial_outcome connect_in_turn(struct dial *dial, const struct broker *broker)
{
    for (; dial->next < dial->answer.count;
         dial->next++, traffic_close(broker->traffic, &dial->fd, false)) {
        struct socket_address address =
            address_to_socket(&dial->answer.addresses[dial->next], next_hop(dial, broker)->port);
        bool has_socket = dial->fd >= 0 || open_socket(dial, broker, address.any.sa_family) == 0;
        if (has_socket && (connect(dial->fd, &address.any, address.size) == 0 || errno == EISCONN))
            return DIAL_CONNECTED;
        int cause = errno == EINPROGRESS || errno == EALREADY ? ETIMEDOUT : errno;
        if (cause != errno && clock_ms() < dial->deadline)
            return DIAL_PENDING;
        dial->cause = dial->cause ? dial->cause : cause;
    }
    return give_up(dial, dial->cause, NULL);
}

/* Always a tunnel, even for plain HTTP: an error page could echo the password to the sandbox. */
static enum dial_outcome ask_upstream(struct dial *dial, const struct broker *broker)
{
    const char *authorization = broker->proxy_authorization;
    struct target_text target = target_format(&dial->target);
    char *request =
        FORMAT(8192, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n", target.text, target.text,
               authorization ? FORMAT(8192, "Proxy-Authorization: %s\r\n", authorization) : "");

    if (send(dial->fd, request, strlen(request), MSG_NOSIGNAL) != (ssize_t)strlen(request))
        return give_up(dial, EPIPE, "the upstream proxy hung up");
    dial->state = DIAL_ASKING_UPSTREAM;
    dial->deadline = clock_ms() + LAST_ADDRESS_MS;
    return DIAL_PENDING;
}

/* Peeks first, so as to take the proxy's answer and leave what the server has said after it. */
static enum dial_outcome read_upstream(struct dial *dial)
{
    char head[8192];
    ssize_t size = recv(dial->fd, head, sizeof(head), MSG_PEEK);

    if (size == 0 || (size < 0 && errno != EAGAIN))
        return give_up(dial, EPIPE, "the upstream proxy hung up");
    const char *end = size < 0 ? NULL : memmem(head, (size_t)size, "\r\n\r\n", 4);
    if (!end && size < (ssize_t)sizeof(head) && clock_ms() < dial->deadline)
        return DIAL_PENDING;
    if (!end)
        return give_up(dial, ETIMEDOUT, "the upstream proxy did not answer");

    struct span status = {head, (size_t)(end + 4 - head), false};
    if (recv(dial->fd, head, status.size, 0) != (ssize_t)status.size ||
        !span_take_prefix_nocase(&status, "HTTP/1."))
        return give_up(dial, EPROTO, "the upstream proxy does not speak HTTP");
    span_take(&status, 1);
    if (span_take_prefix_nocase(&status, " 407"))
        return give_up(dial, EACCES, "the upstream proxy wants another user name or password");
    return span_take_prefix_nocase(&status, " 2")
               ? DIAL_CONNECTED
               : give_up(dial, EACCES, "the upstream proxy refused");
}

enum dial_outcome dial_advance(struct dial *dial, struct broker *broker)
{
    enum dial_outcome outcome = DIAL_PENDING;

    if (dial->state == DIAL_RESOLVING)
        outcome = find_addresses(dial, broker);
    if (dial->state == DIAL_CONNECTING)
        outcome = connect_in_turn(dial, broker);
    if (dial->state == DIAL_ASKING_UPSTREAM)
        outcome = read_upstream(dial);
    else if (outcome == DIAL_CONNECTED && dial->via_upstream)
        outcome = ask_upstream(dial, broker);
    if (outcome == DIAL_FAILED)
        traffic_close(broker->traffic, &dial->fd, true);
    return outcome;
}
