/*
 * The helper that puts lost mounts back, since no process of a sandbox keeps the power to mount.
 * Its one descriptor is the sandbox's mount namespace. It does what its settings list, and exits.
 */
#pragma once

#include "base/host.h"
#include "base/message.h"

#define MOUNTER_NAME "pinfold-mount"

enum mount_origin {
    MOUNT_FROM_SANDBOX, /* a copy of a path inside, unless the target is a mount already */
    MOUNT_FROM_HOST,    /* a file of the host's, over or in place of the one that is mounted */
};

struct mount_request {
    enum mount_origin origin;
    unsigned attributes;
    struct node checked; /* the only file that may be taken from the host */
};

void mount_request_pack(struct bundle *requests, const struct mount_request *request,
                        const char *source, const char *target);

_Noreturn void mounter_main(void);
