#include "confine/controls.h"

#include "confine/landlock.h"

const char *control_name(enum control control)
{
    static const char *const NAMES[CONTROL_COUNT] = {
        [CONTROL_USER_NAMESPACE] = "user_namespace",
        [CONTROL_FILESYSTEM] = "filesystem",
        [CONTROL_PID_NAMESPACE] = "pid_namespace",
        [CONTROL_IPC_NAMESPACE] = "ipc_namespace",
        [CONTROL_UTS_NAMESPACE] = "uts_namespace",
        [CONTROL_CGROUP_NAMESPACE] = "cgroup_namespace",
        [CONTROL_NETWORK] = "network",
        [CONTROL_CAPABILITIES] = "capabilities",
        [CONTROL_NO_NEW_PRIVS] = "no_new_privs",
        [CONTROL_SECCOMP] = "seccomp",
        [CONTROL_SESSION] = "session",
        [CONTROL_ENVIRONMENT] = "environment",
        [CONTROL_DESCRIPTORS] = "descriptors",
        [CONTROL_DESCRIPTOR_REOPEN] = "descriptor_reopen",
        [CONTROL_HOST_UNIX_SOCKETS] = "host_unix_sockets",
        [CONTROL_ABSTRACT_UNIX_SOCKETS] = "abstract_unix_sockets",
        [CONTROL_NO_CHILDREN] = "no_children",
        [CONTROL_TIMEOUT] = "timeout",
        [CONTROL_OUTPUT] = "output",
        [CONTROL_SELF_CHECK] = "self_check",
    };

    return NAMES[control];
}

bool control_is_wanted(enum control control, const struct policy *policy)
{
    switch (control) {
    case CONTROL_NETWORK:
        return !policy->network.unrestricted;
    case CONTROL_NO_CHILDREN:
        return !policy->children;
    case CONTROL_TIMEOUT:
        return policy->limits.timeout_ms > 0;
    case CONTROL_OUTPUT:
        return policy->limits.output > 0;
    default:
        return true;
    }
}

const char *control_shortfall(enum control control, const struct policy *policy, int landlock_abi)
{
    if (control == CONTROL_DESCRIPTOR_REOPEN && landlock_abi < LANDLOCK_ABI_TRUNCATE)
        return "a host file passed for reading can be changed through /proc/self/fd if its "
               "permissions allow; closing that needs Landlock ABI 3";
    if (control == CONTROL_HOST_UNIX_SOCKETS && landlock_abi < LANDLOCK_ABI_UNIX_PATHS)
        return "a host socket that lies inside a readable path can be connected to; closing that "
               "needs Landlock ABI 9";
    if (control == CONTROL_ABSTRACT_UNIX_SOCKETS && policy->network.unrestricted &&
        landlock_abi < LANDLOCK_ABI_SCOPES)
        return "the host's network includes its abstract sockets; closing those needs Landlock "
               "ABI 6";
    return NULL;
}
