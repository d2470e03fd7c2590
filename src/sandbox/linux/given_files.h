/*
 * Files that come with a command. The job's process writes them once it is confined, so they reach
 * only what the command could. Their list follows the command in its bundle, and their contents
 * follow that in pieces, so that they never add to the memory that the command is said to have
 * used.
 */
#pragma once

#include "base/error.h"
#include "base/message.h"

struct given_file {
    const char *path;
    struct span content;
    int mode; /* or -1: a new file's follows the umask, and an old one keeps its own */
};

struct given_files {
    struct given_file *items;
    size_t count;
};

void given_files_pack(struct bundle *bundle, const struct given_files *files);

/* Takes from `files` what it has sent, and `*done` counts for the first. Fails as message_send. */
int given_files_send(struct given_files *files, size_t *done, int channel) MUST_CHECK;

/* Takes the rest of the bundle. */
int given_files_write(struct bundle *bundle, int channel, struct error *err) MUST_CHECK;
