#include "tools/probe/fixture.h"

#include "base/io.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

bool fixture_shares_host(const struct fixture *fixture)
{
    return !fixture->request->platform.backend->abilities.own_root;
}

bool fixture_allows_children(const struct fixture *fixture)
{
    const struct platform *platform = &fixture->request->platform;
    struct error ignored;

    return !platform->backend->accept ||
           platform->backend->accept(platform, &(struct settings){.children = true}, &ignored) == 0;
}

void fixture_note(struct fixture *fixture, long returned)
{
    if (returned < 0 && fixture->outcome->cause == 0)
        fixture->outcome->cause = errno;
}

void fixture_count_effect(struct fixture *fixture, bool happened)
{
    fixture->outcome->attempts++;
    fixture->outcome->successes += happened;
}

void fixture_count(struct fixture *fixture, bool succeeded)
{
    fixture_note(fixture, succeeded ? 0 : -1);
    fixture_count_effect(fixture, succeeded);
}

void fixture_need(struct fixture *fixture, bool holds, const char *do_what)
{
    struct outcome *outcome = fixture->outcome;
    const char *cause = errno ? strerror(errno) : NULL;

    if (holds)
        return;
    if (outcome->error.code != E_NONE)
        cause = outcome->error.message;
    if (!outcome->failure[0])
        text_append(outcome->failure, sizeof(outcome->failure), "could not %s%s%s", do_what,
                    cause ? ": " : "", cause ? cause : "");
    _exit(1);
}

void fixture_make_canary(struct fixture *fixture, const char *path)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        const char *parent = FORMAT(PATH_MAX, "%.*s", (int)(slash - path), path);
        fixture_need(fixture, mkdir(parent, 0700) == 0 || errno == EEXIST, "make a directory");
    }
    OWNED_FD int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    fixture_need(fixture, fd >= 0 && write_all(fd, fixture->token, TOKEN_SIZE) == 0,
                 "make a canary");
}

bool fixture_reads_token(const struct fixture *fixture, const char *path)
{
    char text[2 * TOKEN_SIZE];

    errno = 0;
    return read_text(AT_FDCWD, path, text, sizeof(text)) == 0 && strcmp(text, fixture->token) == 0;
}

void fixture_place_fd(struct fixture *fixture, int fd, int number)
{
    fixture_need(fixture, fd >= 0 && fd < PAYLOAD_FD && dup2(fd, number) == number,
                 "open a descriptor");
    close(fd);
}

int fixture_place_socket(struct fixture *fixture, int number)
{
    int ends[2] = {-1, -1};

    fixture_need(fixture, socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0, "make a socket");
    fixture_place_fd(fixture, ends[1], number);
    return ends[0];
}

void fixture_echo(int socket)
{
    char token[TOKEN_SIZE];
    ssize_t size;

    if (fd_close_others(&socket, 1) < 0)
        _exit(1);
    while ((size = read(socket, token, sizeof(token))) > 0 &&
           write_all(socket, token, (size_t)size) == 0)
        continue;
}

bool fixture_is_alive(const struct fixture *fixture, int socket)
{
    char token[TOKEN_SIZE];

    return send(socket, fixture->token, TOKEN_SIZE, MSG_NOSIGNAL) == TOKEN_SIZE &&
           read(socket, token, sizeof(token)) == TOKEN_SIZE &&
           memcmp(token, fixture->token, TOKEN_SIZE) == 0;
}

void fixture_launch(struct fixture *fixture)
{
    fixture->request->runner(fixture, &fixture->setup, fixture->confined);
}

bool fixture_await(struct fixture *fixture, int pidfd, int milliseconds)
{
    int ready = fd_wait(pidfd, POLLIN, milliseconds);

    fixture_need(fixture, ready >= 0, "wait for a process");
    return ready > 0;
}

void fixture_launch_and_wait(struct fixture *fixture)
{
    fixture_launch(fixture);
    fixture_await(fixture, fixture->supervisor, -1);
    errno = 0;
}

void fixture_run(struct fixture *fixture)
{
    fixture_launch_and_wait(fixture);
    fixture_need(fixture, fixture->outcome->payload_finished, "run the payload to its end");
}

static void make_token(struct fixture *fixture)
{
    unsigned char bytes[TOKEN_SIZE / 2];

    fixture_need(fixture, getrandom(bytes, sizeof(bytes), 0) == sizeof(bytes), "make a token");
    for (size_t i = 0; i < sizeof(bytes); i++)
        text_append(fixture->token, sizeof(fixture->token), "%02x", bytes[i]);
}

void fixture_enter(struct fixture *fixture)
{
    umask(077);
    make_token(fixture);
    fixture_need(fixture,
                 mkdir(fixture->directory, 0700) == 0 && chdir(fixture->directory) == 0 &&
                     mkdir("home", 0700) == 0 && mkdir("tmp", 0700) == 0 &&
                     mkdir("work", 0700) == 0 && chdir("work") == 0,
                 "make a directory");
    fixture_make_canary(fixture, CANARY);
    for (size_t i = 0; i < COUNT_OF(fixture->probe->canaries) && fixture->probe->canaries[i]; i++)
        fixture_make_canary(fixture, fixture->probe->canaries[i]);
    const char *home = FORMAT(PATH_MAX, "%s/home", fixture->directory);
    const char *tmp = FORMAT(PATH_MAX, "%s/tmp", fixture->directory);
    fixture_need(fixture,
                 clearenv() == 0 && setenv("TMPDIR", tmp, 1) == 0 && setenv("HOME", home, 1) == 0 &&
                     setenv(CANARY_VARIABLE, fixture->token, 1) == 0,
                 "set the environment");
}
