/* A stage's directory: its lock, its manifest, and the layers of each tree. */
#pragma once

#include "workspace/stage/manifest.h"

enum store_use {
    STORE_READ, /* others may read it meanwhile */
    STORE_WRITE,
    STORE_CREATE,  /* if need be */
    STORE_DISCARD, /* the manifest may be damaged, and is then left empty */
};

struct store {
    struct arena arena;
    const char *path;
    int dir;           /* holds the lock */
    bool is_temporary; /* its manifest is not saved */
    bool is_volatile;  /* nothing of it need reach the disk */
    bool is_live;      /* children save its manifest again and again, and only they read it back */
    struct manifest manifest;
    char temporary_name[32]; /* the one name under which apply prepares a file on the host */
};

struct store_name {
    char text[32];
};

/* `store` starts zeroed but for a `dir` of -1, and must be closed whatever the outcome. */
int store_open(struct store *store, const char *path, enum store_use use,
               struct error *err) MUST_CHECK;
void store_close(struct store *store);

/* Reads the manifest again, after a child process has saved it. */
int store_load(struct store *store, struct error *err) MUST_CHECK;

/* Replaces the manifest on disk, whole or not at all. */
int store_save(const struct store *store, struct error *err) MUST_CHECK;

/* Saves it with this `is_applying`. On a full disk, saves only that, which takes no space. */
int store_save_applying(struct store *store, bool is_applying, struct error *err) MUST_CHECK;

/* Until the next save, nothing takes its layers for the stage's changes. */
int store_disown_layers(const struct store *store, struct error *err) MUST_CHECK;

typedef int store_worker(struct store *store, int file, void *context, struct error *err);

/* work.c: calls `work` in a child that has file_override_modes, and waits for it. */
int store_work(struct store *store, store_worker *work, int file, void *context,
               struct error *err) MUST_CHECK;

/* Removes the stage. If that is cut short, what is left can still be discarded. */
int store_remove(struct store *store, struct error *err) MUST_CHECK;

/* The name in the stage of a tree's "upper" or "work" directory. */
struct store_name store_layer_name(const char *layer, size_t tree);

#define STORE_MANIFEST "manifest"

/* Where things go that are to vanish from a layer at once. */
#define STORE_TRASH "trash"
