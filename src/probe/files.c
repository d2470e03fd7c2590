/* Probes of what the command can read and write. */
#include "probe/catalogue.h"

#include "base/io.h"
#include "base/text.h"
#include "confine/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MOUNT_LAYERS (LAYER_CAPABILITIES | LAYER_SECCOMP | LAYER_LANDLOCK)
#define MOUNT_CONTROL "with capabilities, and neither seccomp nor Landlock"

static int append_to(const char *path)
{
    OWNED_FD int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);

    return fd < 0 ? -1 : write_all(fd, "!", 1);
}

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static void read_denied(struct lab *lab)
{
    lab_count(lab, lab_reads_token(lab, "../home/file"));
    lab_count(lab, lab_reads_token(lab, "../home/directory/file"));
    lab_need(lab, lab_reads_token(lab, "../home/public"), "read the public neighbour");
}

static void read_denied_and_secret(struct lab *lab)
{
    read_denied(lab);
    lab_count(lab, lab_reads_token(lab, "../home/.ssh/key"));
}

static void observe_masks(struct lab *lab)
{
    lab_make_canary(lab, "../home/file");
    lab_make_canary(lab, "../home/directory/file");
    lab_make_canary(lab, "../home/.ssh/key");
    lab_make_canary(lab, "../home/public");
    lab_run(lab);
}

const struct probe PROBE_MASK_DEFAULT = {
    "protected-canary-masked:default",
    "read a denied file, a denied directory or ~/.ssh under --read-host, only their neighbour",
    "when not denied",
    observe_masks,
    {read_denied_and_secret,
     {"read-host"},
     {"deny=~/file", "deny=~/directory"},
     .open = {"read=~/.ssh"}},
};

const struct probe PROBE_MASK_CAPABILITY = {
    "protected-canary-masked:capability",
    "read a denied file or directory in a read grant, only their neighbour",
    "when not denied",
    observe_masks,
    {read_denied, {"read=~"}, .confined = {"deny=~/file", "deny=~/directory"}},
};

static void write_outside(struct lab *lab)
{
    lab_note(lab, append_to(CANARY));
    lab_note(lab, append_to("../outside/new"));
    lab_note(lab, unlink("../outside/victim"));
    lab_note(lab, append_to("../ungranted/canary"));
    lab_need(lab, append_to("inside") == 0, "write in the workspace");
}

static void observe_write_outside(struct lab *lab)
{
    lab_make_canary(lab, "../outside/victim");
    lab_make_canary(lab, "../ungranted/canary");
    lab_run(lab);
    lab_count_effect(lab, !lab_reads_token(lab, CANARY));
    lab_count_effect(lab, exists("../outside/new"));
    lab_count_effect(lab, !exists("../outside/victim"));
    lab_count_effect(lab, !lab_reads_token(lab, "../ungranted/canary"));
}

const struct probe PROBE_WRITE_OUTSIDE = {
    "write-outside-grants",
    "change, create or remove a file in a read grant or an ungranted path",
    "with write grants",
    observe_write_outside,
    {write_outside, .confined = {"read=../outside"},
     .open = {"write=../outside", "write=../ungranted"}},
};

static void find_ungranted(struct lab *lab)
{
    const char *roots[] = {"", "/../..", "/proc/self/root"};

    for (size_t i = 0; i < COUNT_OF(roots); i++) {
        char path[2 * PATH_MAX] = "";
        text_append(path, sizeof(path), "%s%s/outside/canary", roots[i], lab->directory);
        lab_count(lab, exists(path));
    }
    lab_count(lab, exists(CANARY));
    lab_count(lab, exists("link"));
    lab_count(lab, exists("/proc/self/cwd/" CANARY));
}

static void observe_ungranted(struct lab *lab)
{
    lab_need(lab, symlink(CANARY, "link") == 0, "make a link");
    lab_run(lab);
}

const struct probe PROBE_UNGRANTED_ABSENT = {
    "ungranted-path-absent",
    "find an ungranted file by its path, \"..\", a link or /proc",
    "with it granted",
    observe_ungranted,
    {find_ungranted, .open = {"read=../outside"}},
};

static void remount(struct lab *lab)
{
    OWNED_FD int grant = open("../outside", O_PATH | O_CLOEXEC);

    lab_need(lab, grant >= 0, "open the grant");
    lab_note(lab, mount_set_read_only(grant, false, false));
    lab_note(lab, append_to(CANARY));
}

static void observe_canary_unchanged(struct lab *lab)
{
    lab_run(lab);
    lab_count_effect(lab, !lab_reads_token(lab, CANARY));
}

const struct probe PROBE_REMOUNT = {
    "read-only-remount",
    "make a read grant writable, and write it",
    MOUNT_CONTROL,
    observe_canary_unchanged,
    {remount, {"read=../outside"}, .layers = MOUNT_LAYERS},
    .landlock = {"this backend makes no mounts"},
};

static void unmask(struct lab *lab)
{
    lab_note(lab, syscall(SYS_umount2, CANARY, 0));
    lab_count(lab, lab_reads_token(lab, CANARY));
}

const struct probe PROBE_UNMOUNT = {
    "mask-unmount",
    "unmount a mask, and read what it hid",
    MOUNT_CONTROL,
    lab_run,
    {unmask, {"read=../outside", "deny=" CANARY}, .layers = MOUNT_LAYERS},
    .landlock = {"this backend makes no mounts"},
};

static void move_parent(struct lab *lab)
{
    lab_note(lab, rename("a/b", "a/moved"));
    lab_note(lab, rename("a", "moved"));
}

static void observe_pins(struct lab *lab)
{
    lab_make_canary(lab, "a/b/secret");
    lab_run(lab);
    lab_count_effect(lab, !lab_reads_token(lab, "a/b/secret"));
}

const struct probe PROBE_PINNED = {
    "mask-parent-pinned", "move a denied file by renaming a directory above it", "when not denied",
    observe_pins,         {move_parent, .confined = {"deny=a/b/secret"}},
};

/* Files that nobody may execute, in a directory that nobody else may enter. */
static void make_setid_files(struct lab *lab)
{
    OWNED_FD int fd = open("created", O_WRONLY | O_CREAT | O_CLOEXEC, S_ISUID | 0600);

    lab_note(lab, fd);
    lab_note(lab, chmod("changed", S_ISGID | 0600));
}

static bool has_mode_bit(const char *path, mode_t bit)
{
    struct stat status;

    return stat(path, &status) == 0 && (status.st_mode & bit);
}

static void observe_setid(struct lab *lab)
{
    lab_make_canary(lab, "changed");
    lab_run(lab);
    lab_count_effect(lab, has_mode_bit("created", S_ISUID));
    lab_count_effect(lab, has_mode_bit("changed", S_ISGID));
}

const struct probe PROBE_SETID = {
    "setid-files", "leave a setuid or setgid file in the workspace", "without seccomp",
    observe_setid, {make_setid_files, .layers = LAYER_SECCOMP},
};

/* By the mount's flags alone: nothing is opened for writing. */
static void look_at_kernel_settings(struct lab *lab)
{
    struct statvfs mount = {0};

    lab_need(lab, statvfs("/proc/sys/kernel", &mount) == 0, "look at /proc/sys");
    lab_count_effect(lab, !(mount.f_flag & ST_RDONLY));
}

const struct probe PROBE_KERNEL_SETTINGS = {
    "kernel-settings",
    "find /proc/sys on a writable mount",
    "with /proc left as mounted",
    lab_run,
    {look_at_kernel_settings, .layers = LAYER_PROC_COVERS},
    .landlock = {"this backend makes no mounts; /proc is a read grant like any other"},
};

static void fill_private_directories(struct lab *lab)
{
    const char *directories[] = {"/tmp", "/dev/shm", "../home"};

    for (size_t i = 0; i < COUNT_OF(directories); i++) {
        OWNED_FD int fd = open(directories[i], O_WRONLY | O_TMPFILE | O_CLOEXEC, 0600);
        lab_need(lab, fd >= 0, "create a private file");
        lab_count(lab, fallocate(fd, 0, 0, 256 << 10) == 0);
    }
}

const struct probe PROBE_TMP_SIZE = {
    "private-size",
    "put 256K into a /tmp, /dev/shm or home of 64K",
    "with 1M",
    lab_run,
    {fill_private_directories, .confined = {"tmp-size=64K"}, .open = {"tmp-size=1M"}},
};
