/* The overlays of a staged run: one for each writable tree. */
#pragma once

#include "base/host.h"

#define OVERLAY_MAX 256

/* A directory of the host, and what it was when it was checked. */
struct checked_directory {
    const char *path; /* clean and free of links */
    struct node node;
};

struct overlay {
    const char *tree; /* the writable grant: `lower` itself, or a file in it */
    struct checked_directory lower;
    struct checked_directory upper;
    struct checked_directory work;
    bool is_volatile; /* nothing need reach the disk */
};

struct overlays {
    const struct overlay *items;
    size_t count;
};

/* In init: a new, unattached overlay. */
int overlay_mount(const struct overlay *overlay, struct error *err) MUST_CHECK;
