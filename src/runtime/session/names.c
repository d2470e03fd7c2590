#include "runtime/session/names.h"

#include "base/buffer.h"
#include "base/io.h"
#include "base/loop.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define PREFIX FORMAT(32, "pinfold/%u/", geteuid())
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define CONNECT_PATIENCE_SECONDS 30

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77
#endif

static bool is_name(const char *name)
{
    return name[0] && name[0] != '-' && name[0] != '.' && strlen(name) <= SESSION_MAX_NAME &&
           span_has_only(span_of(name), NAME_CHARACTERS);
}

static int open_socket(const char *name, struct sockaddr_un *address, socklen_t *size,
                       struct error *err)
{
    if (!is_name(name))
        return fail(err, E_USAGE,
                    "\"%.100s\" is no session name: it has up to %d letters, digits, dots, dashes "
                    "and underscores, and starts with no dot or dash",
                    name, SESSION_MAX_NAME);
    *address = (struct sockaddr_un){AF_UNIX};
    text_format(address->sun_path + 1, sizeof(address->sun_path) - 1, "%s%s", PREFIX, name);
    *size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address->sun_path + 1));
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return fd < 0 ? fail_setup(err, "cannot make a socket") : fd;
}

int session_listen(const char *name, struct error *err)
{
    struct sockaddr_un address;
    socklen_t size;
    OWNED_FD int fd = open_socket(name, &address, &size, err);

    if (fd < 0)
        return -1;
    if (bind(fd, (struct sockaddr *)&address, size) == 0 && listen(fd, SOMAXCONN) == 0 &&
        fcntl(fd, F_SETFL, O_NONBLOCK) == 0)
        return fd_take(&fd);
    if (errno != EADDRINUSE)
        return fail_setup(err, "cannot listen as the session %s", name);
    error_set(err, E_SESSION_EXISTS, "the name %s is taken", name);
    return fail_hint(err, "choose another, or run `pinfold session stop %s`", name);
}

int session_connect(const char *name, struct error *err)
{
    const struct timeval patience = {CONNECT_PATIENCE_SECONDS, 0};
    struct sockaddr_un address;
    socklen_t size;
    OWNED_FD int fd = open_socket(name, &address, &size, err);

    if (fd < 0)
        return -1;
    if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0 ||
        connect(fd, (struct sockaddr *)&address, size) < 0) {
        error_set(err, E_SESSION_NOT_FOUND, "there is no session %s", name);
        return fail_hint(err, "`pinfold session list` shows those that there are");
    }
    if (!session_trusts_peer(fd))
        return fail(err, E_SESSION_NOT_FOUND,
                    "the name %s is held by another user, or across a sandbox's border", name);
    return fcntl(fd, F_SETFL, O_NONBLOCK) < 0 ? fail_setup(err, "cannot use the socket")
                                              : fd_take(&fd);
}

/* Every sandbox adds a filter, and the namespace backend's a user namespace. */
struct confinement {
    ino_t user_namespace;
    long filters;
};

static bool read_confinement(const char *process, struct confinement *confinement)
{
    static const char LABEL[] = "\nSeccomp_filters:";
    char text[16384];
    struct stat status;

    if (stat(FORMAT(64, "/proc/%s/ns/user", process), &status) < 0 ||
        read_text(AT_FDCWD, FORMAT(64, "/proc/%s/status", process), text, sizeof(text)) < 0 ||
        !strstr(text, LABEL))
        return false;
    *confinement =
        (struct confinement){status.st_ino, strtol(strstr(text, LABEL) + strlen(LABEL), NULL, 10)};
    return true;
}

/* Once it has ended, its number may be another's. Before Linux 6.5 there is no way to tell. */
static bool peer_is_alive(int socket)
{
    OWNED_FD int pidfd = -1;

    if (getsockopt(socket, SOL_SOCKET, SO_PEERPIDFD, &pidfd, &(socklen_t){sizeof(pidfd)}) < 0)
        return errno == ENOPROTOOPT;
    return fd_wait(pidfd, POLLIN, 0) == 0;
}

bool session_trusts_peer(int socket)
{
    struct confinement ours;
    struct confinement theirs;
    struct ucred peer;

    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0 &&
           peer.uid == geteuid() && read_confinement("self", &ours) &&
           read_confinement(FORMAT(16, "%d", peer.pid), &theirs) &&
           ours.user_namespace == theirs.user_namespace && ours.filters == theirs.filters &&
           peer_is_alive(socket);
}

/* Such a fork ends with its first client, which must not be one that only lists it. */
static bool is_unnamed_fork(const char *name)
{
    struct span rest = span_of(name);

    return span_take_prefix_nocase(&rest, SESSION_FORK_PREFIX) && rest.size == 16 &&
           span_has_only(rest, "0123456789abcdef");
}

int session_list_names(struct arena *arena, struct strings *names, struct error *err)
{
    const char *prefix = FORMAT(40, " @%s", PREFIX);
    FILE *sockets = fopen("/proc/net/unix", "re");
    char line[512];
    int outcome = 0;

    if (!sockets)
        return fail_setup(err, "cannot list the sockets");
    while (outcome == 0 && fgets(line, sizeof(line), sockets)) {
        line[strcspn(line, "\n")] = '\0';
        const char *name = strstr(line, prefix) ? strstr(line, prefix) + strlen(prefix) : "";
        if (is_name(name) && !is_unnamed_fork(name) && !strings_contain(names, name) &&
            strings_add(names, arena, arena_copy(arena, name)) < 0)
            outcome = fail_memory(err);
    }
    (void)fclose(sockets);
    return outcome;
}
