/* Probes of what tool calls rest on. */
#include "probe/catalogue.h"

#include "base/io.h"
#include "base/text.h"

#include <fcntl.h>
#include <sha2.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

/* Says that it runs, and reads once the observer has answered. */
static void read_after_each_change(struct lab *lab)
{
    char byte = 0;

    while (write(LAB_FD, &byte, 1) == 1 && read(LAB_FD, &byte, 1) == 1)
        lab_count_effect(lab, !lab_reads_token(lab, CANARY));
}

static void await_payload(struct lab *lab, int socket)
{
    lab_need(lab, read(socket, &(char){0}, 1) == 1, "hear from the payload");
}

static void let_payload_read(struct lab *lab, int socket)
{
    lab_need(lab, send(socket, "", 1, MSG_NOSIGNAL) == 1, "reach the payload");
    await_payload(lab, socket);
}

static void observe_verify(struct lab *lab)
{
    struct setup setup = lab->probe->setup;
    char sha256[SHA256_DIGEST_STRING_LENGTH];
    char flag[128] = "";

    text_append(flag, sizeof(flag), "verify=" CANARY "=%s",
                SHA256Data((const uint8_t *)lab->token, TOKEN_SIZE, sha256));
    setup.confined[0] = flag;
    int socket = lab_place_socket(lab, LAB_FD);
    lab_launch(lab, &setup);
    close(LAB_FD);
    await_payload(lab, socket);

    lab_need(lab, write_text(AT_FDCWD, CANARY, "!") == 0, "change the file");
    let_payload_read(lab, socket);
    lab_make_canary(lab, "next");
    lab_need(lab, write_text(AT_FDCWD, "next", "!") == 0 && rename("next", CANARY) == 0,
             "replace the file");
    let_payload_read(lab, socket);
    shutdown(socket, SHUT_WR);
    lab_await(lab, lab->supervisor, -1);
}

const struct probe PROBE_VERIFY = {
    "verified-file",
    "see the host change or replace a verified file",
    "when not verified",
    observe_verify,
    {read_after_each_change, .flags = {"read=../outside", "keep-fd=20"}},
};
