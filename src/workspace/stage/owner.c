#include "workspace/stage/owner.h"

#include "base/io.h"
#include "base/text.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool overrides_modes(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    return syscall(SYS_capget, &header, sets) == 0 &&
           (sets[0].effective & CAP_TO_MASK(CAP_DAC_OVERRIDE));
}

static int map_to_itself(const char *file, unsigned id)
{
    char line[32] = "";

    text_append(line, sizeof(line), "%u %u 1", id, id);
    return write_text(AT_FDCWD, file, line);
}

int owner_override_modes(struct error *err)
{
    uid_t uid = geteuid();
    gid_t gid = getegid();

    if (overrides_modes())
        return 0;
    if (unshare(CLONE_NEWUSER) < 0 || write_text(AT_FDCWD, "/proc/self/setgroups", "deny") < 0 ||
        map_to_itself("/proc/self/uid_map", uid) < 0 ||
        map_to_itself("/proc/self/gid_map", gid) < 0)
        return fail_errno(err, E_BACKEND_UNAVAILABLE,
                          "cannot make a user namespace in which to read the stage");
    return 0;
}
