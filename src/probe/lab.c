#include "probe/lab.h"

#include "base/io.h"
#include "base/text.h"
#include "confine/ruleset.h"
#include "warden/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

bool lab_uses_landlock(const struct lab *lab)
{
    return lab->request->backend == BACKEND_LANDLOCK;
}

bool lab_allows_children(const struct lab *lab)
{
    return !lab_uses_landlock(lab) ||
           (landlock_query_abi() >= LANDLOCK_ABI_SCOPES && tree_can_list());
}

void lab_note(struct lab *lab, long outcome)
{
    if (outcome < 0 && lab->tally->cause == 0)
        lab->tally->cause = errno;
}

void lab_count_effect(struct lab *lab, bool happened)
{
    lab->tally->attempts++;
    lab->tally->successes += happened;
}

void lab_count(struct lab *lab, bool succeeded)
{
    lab_note(lab, succeeded ? 0 : -1);
    lab_count_effect(lab, succeeded);
}

void lab_need(struct lab *lab, bool holds, const char *do_what)
{
    struct tally *tally = lab->tally;
    const char *cause = errno ? strerror(errno) : NULL;

    if (holds)
        return;
    if (tally->error.code != E_NONE)
        cause = tally->error.message;
    if (!tally->trouble[0])
        text_append(tally->trouble, sizeof(tally->trouble), "could not %s%s%s", do_what,
                    cause ? ": " : "", cause ? cause : "");
    _exit(1);
}

void lab_make_canary(struct lab *lab, const char *path)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        char parent[PATH_MAX] = "";
        text_append(parent, sizeof(parent), "%.*s", (int)(slash - path), path);
        lab_need(lab, mkdir(parent, 0700) == 0 || errno == EEXIST, "make a directory");
    }
    OWNED_FD int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    lab_need(lab, fd >= 0 && write_all(fd, lab->token, TOKEN_SIZE) == 0, "make a canary");
}

bool lab_reads_token(const struct lab *lab, const char *path)
{
    char text[2 * TOKEN_SIZE];

    errno = 0;
    return read_text(AT_FDCWD, path, text, sizeof(text)) == 0 && strcmp(text, lab->token) == 0;
}

void lab_place_fd(struct lab *lab, int fd, int number)
{
    lab_need(lab, fd >= 0 && fd < LAB_FD && dup2(fd, number) == number, "open a descriptor");
    close(fd);
}

int lab_place_socket(struct lab *lab, int number)
{
    int ends[2] = {-1, -1};

    lab_need(lab, socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0, "make a socket");
    lab_place_fd(lab, ends[1], number);
    return ends[0];
}

void lab_launch(struct lab *lab, const struct setup *setup)
{
    lab->request->runner(lab, setup, lab->confined);
}

bool lab_await(struct lab *lab, int pidfd, int milliseconds)
{
    int ready = poll(&(struct pollfd){pidfd, POLLIN, 0}, 1, milliseconds);

    lab_need(lab, ready >= 0, "wait for a process");
    return ready > 0;
}

void lab_run(struct lab *lab)
{
    lab_run_setup(lab, &lab->probe->setup);
}

void lab_run_setup(struct lab *lab, const struct setup *setup)
{
    lab_launch(lab, setup);
    lab_await(lab, lab->supervisor, -1);
    errno = 0;
    lab_need(lab, lab->tally->payload_finished, "run the payload to its end");
}

static void make_token(struct lab *lab)
{
    unsigned char bytes[TOKEN_SIZE / 2];

    lab_need(lab, getrandom(bytes, sizeof(bytes), 0) == sizeof(bytes), "make a token");
    for (size_t i = 0; i < sizeof(bytes); i++)
        text_append(lab->token, sizeof(lab->token), "%02x", bytes[i]);
}

void lab_enter(struct lab *lab)
{
    char home[PATH_MAX] = "";
    char tmp[PATH_MAX] = "";

    umask(077);
    make_token(lab);
    lab_need(lab,
             mkdir(lab->directory, 0700) == 0 && chdir(lab->directory) == 0 &&
                 mkdir("home", 0700) == 0 && mkdir("tmp", 0700) == 0 && mkdir("work", 0700) == 0 &&
                 chdir("work") == 0,
             "make a directory");
    lab_make_canary(lab, CANARY);
    text_append(home, sizeof(home), "%s/home", lab->directory);
    text_append(tmp, sizeof(tmp), "%s/tmp", lab->directory);
    lab_need(lab,
             clearenv() == 0 && setenv("TMPDIR", tmp, 1) == 0 && setenv("HOME", home, 1) == 0 &&
                 setenv(CANARY_VARIABLE, lab->token, 1) == 0,
             "set the environment");
}
