#include "sandbox/namespace/set_id_guard.h"

#include "sandbox/linux/attributes.h"
#include "sandbox/linux/owners.h"

#include <errno.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

/* Elsewhere, as with 9p or FUSE, it is up to a server whether a write clears the bits. */
static bool writes_clear_bits(const struct plan *plan)
{
    static const uint32_t LOCAL[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                     F2FS_SUPER_MAGIC, TMPFS_MAGIC,     OVERLAYFS_SUPER_MAGIC};

    for (const struct entry *each = plan->entries; each < plan->entries + plan->entry_count;
         each++) {
        struct statfs system;
        bool is_known = each->kind != ENTRY_BIND || !each->writable || !S_ISDIR(each->node.mode);
        if (!is_known && statfs(each->target, &system) < 0)
            return false;
        for (size_t i = 0; i < COUNT_OF(LOCAL) && !is_known; i++)
            is_known = (uint32_t)system.f_type == LOCAL[i];
        if (!is_known)
            return false;
    }
    return true;
}

static void answer_open(const struct plan *plan, const struct notification *notification)
{
    static enum {
        UNKNOWN,
        SAFE,
        UNSAFE
    } grants;
    mode_t refused = S_ISUID | (plan->allows_setgid ? 0 : S_ISGID);
    struct open_how how;

    if (grants == UNKNOWN)
        grants = writes_clear_bits(plan) ? SAFE : UNSAFE;
    if (grants == UNSAFE)
        notify_answer(notification, ENOSYS);
    else if (notify_read(notification, notification->call.data.args[2], &how, sizeof(how)) == 0 &&
             (how.mode & refused))
        notify_answer(notification, EPERM);
    else
        notify_let_through(notification);
}

/* The filter sends only a change to the group that stands for all those that are not mapped. */
static void answer_lost_group(const struct reaper *reaper, const struct notification *notification)
{
    static bool has_told;

    if (!has_told)
        has_told =
            channel_send(reaper->channel,
                         (struct message){MESSAGE_NOTICE, .value = NOTICE_LOST_GROUP}, NULL) == 0;
    notify_answer(notification, owners_refusal(reaper->spec.plan));
}

void set_id_guard_answer(const struct reaper *reaper, const struct notification *notification)
{
    const struct plan *plan = reaper->spec.plan;

    if (notification->call.data.nr == SYS_openat2) {
        answer_open(plan, notification);
    } else if (owners_are_changed_by(notification->call.data.nr)) {
        answer_lost_group(reaper, notification);
    } else {
        OWNED_FD int fd = attribute_open_file(notification);
        bool is_done = fd >= 0 && notify_is_pending(notification) &&
                       attribute_change(plan, notification, fd) == 0;
        notify_answer(notification, is_done ? 0 : errno);
    }
}
