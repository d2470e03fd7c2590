/*
 * Gives the command a pipe in place of a stdin that it could not open as /dev/stdin. Bytes are
 * copied into the pipe, and taken from stdin only once the command has read them, so that the rest
 * is left for the caller.
 */
#pragma once

#include "base/loop.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct input_relay {
    int pipe;       /* our end; -1 if there is none, or the input has ended */
    int inner;      /* the command's end, until it has been handed over */
    mode_t type;    /* of stdin: a socket, a pipe or a regular file */
    size_t offered; /* copied into the pipe, and not yet taken from stdin */
    uint64_t taken;
    bool awaits_room;
    short events;
};

/* Sets errno. Release it whatever the outcome. */
int input_relay_open(struct input_relay *relay) MUST_CHECK;

void input_relay_watch(struct input_relay *relay, struct loop *loop);
void input_relay_serve(struct input_relay *relay);

/* Takes from stdin what the command has read by now, and closes the pipe. */
void input_relay_release(struct input_relay *relay);
