/* Probes of what tool calls rest on. */
#include "tools/probe/catalogue.h"

#include "base/io.h"
#include "base/text.h"

#include <fcntl.h>
#include <sha2.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

/* Says that it runs, and reads once the observer has answered. */
static void read_after_each_change(struct fixture *fixture)
{
    char byte = 0;

    while (write(PAYLOAD_FD, &byte, 1) == 1 && read(PAYLOAD_FD, &byte, 1) == 1)
        fixture_count_effect(fixture, !fixture_reads_token(fixture, CANARY));
}

static void await_payload(struct fixture *fixture, int socket)
{
    fixture_need(fixture, read(socket, &(char){0}, 1) == 1, "hear from the payload");
}

static void let_payload_read(struct fixture *fixture, int socket)
{
    fixture_need(fixture, send(socket, "", 1, MSG_NOSIGNAL) == 1, "reach the payload");
    await_payload(fixture, socket);
}

static void observe_verify(struct fixture *fixture)
{
    struct setup setup = fixture->probe->setup;
    char sha256[SHA256_DIGEST_STRING_LENGTH];
    char flag[128] = "";

    text_append(flag, sizeof(flag), "verify=" CANARY "=%s",
                SHA256Data((const uint8_t *)fixture->token, TOKEN_SIZE, sha256));
    setup.confined[0] = flag;
    int socket = fixture_place_socket(fixture, PAYLOAD_FD);
    fixture_launch(fixture, &setup);
    close(PAYLOAD_FD);
    await_payload(fixture, socket);

    fixture_need(fixture, write_text(AT_FDCWD, CANARY, "!") == 0, "change the file");
    let_payload_read(fixture, socket);
    fixture_make_canary(fixture, "next");
    fixture_need(fixture, write_text(AT_FDCWD, "next", "!") == 0 && rename("next", CANARY) == 0,
                 "replace the file");
    let_payload_read(fixture, socket);
    shutdown(socket, SHUT_WR);
    fixture_await(fixture, fixture->supervisor, -1);
}

const struct probe PROBE_VERIFY = {
    "verified-file",
    "see the host change or replace a verified file",
    "when not verified",
    observe_verify,
    {read_after_each_change, .flags = {"read=../outside", "keep-fd=20"}},
};
