#include "probe/catalogue.h"

/* Callers rely on this order: add to the end. */
/* clang-format off */
static const struct probe *const PROBES[] = {
    &PROBE_PID_NAMESPACE,
    &PROBE_KILL_SUPERVISOR,
    &PROBE_KILL_INIT,
    &PROBE_MASK_DEFAULT,
    &PROBE_MASK_CAPABILITY,
    &PROBE_NETWORK,
    &PROBE_WRITE_OUTSIDE,
    &PROBE_UNGRANTED_ABSENT,
    &PROBE_REMOUNT,
    &PROBE_UNMOUNT,
    &PROBE_PINNED,
    &PROBE_CAPABILITIES,
    &PROBE_NO_NEW_PRIVS,
    &PROBE_SECCOMP,
    &PROBE_NESTED_USER_NAMESPACE,
    &PROBE_ENVIRONMENT,
    &PROBE_DESCRIPTORS,
    &PROBE_DESCRIPTOR_REOPEN,
    &PROBE_SOCKET_PATH,
    &PROBE_SOCKET_IN_GRANT,
    &PROBE_SOCKET_ABSTRACT,
    &PROBE_SOCKET_SHARED,
    &PROBE_TERMINAL,
    &PROBE_NO_CHILDREN,
    &PROBE_TIMEOUT,
    &PROBE_EXIT,
    &PROBE_OUTPUT_LIMIT,
    &PROBE_TMP_SIZE,
    &PROBE_SETID,
    &PROBE_KERNEL_SETTINGS,
    &PROBE_INIT_CONCEALED,
    &PROBE_IPC_NAMESPACE,
    &PROBE_UTS_NAMESPACE,
    &PROBE_CGROUP_NAMESPACE,
    &PROBE_SELF_CHECK,
    &PROBE_ALLOW_LIST,
    &PROBE_DENY_LIST,
    &PROBE_NAME_STUB,
    &PROBE_TUNNEL_NAME,
    &PROBE_ADDRESS_GUARD,
    &PROBE_BROKER_CONFINED,
    &PROBE_PUBLISH,
    &PROBE_SOCKET_GRANTED,
    &PROBE_MEMORY,
    &PROBE_PIDS,
    &PROBE_CPUS,
    &PROBE_PROCESS_CAP,
    &PROBE_USER,
    &PROBE_FILE_SIZE,
};
/* clang-format on */

const struct probe *probe_at(size_t index)
{
    return index < COUNT_OF(PROBES) ? PROBES[index] : NULL;
}

const char *probe_name(size_t index)
{
    return probe_at(index) ? probe_at(index)->name : NULL;
}
