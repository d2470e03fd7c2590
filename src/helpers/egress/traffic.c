#include "helpers/egress/traffic.h"

#include "base/io.h"

#include <netinet/tcp.h>
#include <sys/epoll.h>

#define EVENTS (EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET)

static int reset_on_close(int fd, bool resets)
{
    return setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){resets, 0},
                      sizeof(struct linger));
}

int traffic_watch(const struct broker *broker, int fd, void *owner)
{
    /* The client chose how to batch its bytes; a relay must add no wait of its own. */
    if (setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
        reset_on_close(fd, true) < 0)
        return -1;
    return epoll_ctl(broker->traffic, EPOLL_CTL_ADD, fd, &(struct epoll_event){EVENTS, {owner}});
}

void traffic_requeue(const struct broker *broker, int fd, void *owner)
{
    epoll_ctl(broker->traffic, EPOLL_CTL_MOD, fd, &(struct epoll_event){EVENTS, {owner}});
}

void traffic_close(const struct broker *broker, int *fd, bool cleanly)
{
    if (*fd < 0)
        return;
    if (cleanly)
        reset_on_close(*fd, false);
    /* Closing would not end the watch on a socket of which init still has a copy. */
    epoll_ctl(broker->traffic, EPOLL_CTL_DEL, *fd, NULL);
    fd_close(fd);
}
