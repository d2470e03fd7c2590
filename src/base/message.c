#include "base/message.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

struct parcel {
    char byte;
    struct iovec data;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(HANDOVER_MAX * sizeof(int))];
    struct msghdr message;
};

static int prepare(struct parcel *parcel, size_t count)
{
    *parcel = (struct parcel){.data = {&parcel->byte, 1}};
    parcel->message = (struct msghdr){
        .msg_iov = &parcel->data,
        .msg_iovlen = 1,
        .msg_control = parcel->control,
        .msg_controllen = count ? CMSG_SPACE(count * sizeof(int)) : 0,
    };
    errno = E2BIG;
    return count <= HANDOVER_MAX ? 0 : -1;
}

int handover_send(int socket, const int *fds, size_t count)
{
    struct parcel parcel;

    if (prepare(&parcel, count) < 0)
        return -1;
    struct cmsghdr *header = CMSG_FIRSTHDR(&parcel.message);
    if (header) {
        header->cmsg_len = CMSG_LEN(count * sizeof(int));
        header->cmsg_level = SOL_SOCKET;
        header->cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(header), fds, count * sizeof(int));
    }
    return sendmsg(socket, &parcel.message, MSG_NOSIGNAL) < 0 ? -1 : 0;
}

int handover_receive(int socket, int *fds, size_t count)
{
    struct parcel parcel;
    int received[HANDOVER_MAX + 1];
    size_t arrived = 0;

    if (prepare(&parcel, count) < 0)
        return -1;
    ssize_t size = recvmsg(socket, &parcel.message, MSG_CMSG_CLOEXEC);
    if (size < 0)
        return -1;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&parcel.message);
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
        arrived = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(received, CMSG_DATA(header), arrived * sizeof(int));
    }
    if (size == 1 && arrived == count) {
        memcpy(fds, received, count * sizeof(int));
        return 0;
    }
    while (arrived > 0)
        close(received[--arrived]);
    /* The kernel drops descriptors that the receiver has no room for. */
    errno = parcel.message.msg_flags & MSG_CTRUNC ? EMFILE
            : parcel.byte                         ? (unsigned char)parcel.byte
                                                  : EPIPE;
    return -1;
}
