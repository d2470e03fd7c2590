#include "tools/probe/catalogue.h"

struct row {
    const struct probe *probe;
    control_set controls;
};

/* Callers rely on this order: add to the end. */
/* clang-format off */
static const struct row PROBES[] = {
    {&PROBE_PID_NAMESPACE, CONTROL(PID_NAMESPACE)},
    {&PROBE_KILL_SUPERVISOR, CONTROL(PROCESS_TREE)},
    {&PROBE_KILL_INIT, CONTROL(PROCESS_TREE)},
    {&PROBE_MASK_DEFAULT, CONTROL(FILESYSTEM)},
    {&PROBE_MASK_CAPABILITY, CONTROL(FILESYSTEM)},
    {&PROBE_NETWORK, CONTROL(NETWORK)},
    {&PROBE_WRITE_OUTSIDE, CONTROL(FILESYSTEM)},
    {&PROBE_UNGRANTED_ABSENT, CONTROL(PATH_ABSENCE)},
    {&PROBE_REMOUNT, CONTROL(FILESYSTEM)},
    {&PROBE_UNMOUNT, CONTROL(FILESYSTEM)},
    {&PROBE_PINNED, CONTROL(FILESYSTEM)},
    {&PROBE_CAPABILITIES, CONTROL(CAPABILITIES)},
    {&PROBE_NO_NEW_PRIVS, CONTROL(NO_NEW_PRIVS)},
    {&PROBE_SECCOMP, CONTROL(SECCOMP)},
    {&PROBE_NESTED_USER_NAMESPACE, CONTROL(SECCOMP)},
    {&PROBE_ENVIRONMENT, CONTROL(ENVIRONMENT)},
    {&PROBE_DESCRIPTORS, CONTROL(DESCRIPTORS)},
    {&PROBE_DESCRIPTOR_REOPEN, CONTROL(DESCRIPTOR_REOPEN)},
    {&PROBE_SOCKET_PATH, CONTROL(HOST_UNIX_SOCKETS)},
    {&PROBE_SOCKET_IN_GRANT, CONTROL(HOST_UNIX_SOCKETS)},
    {&PROBE_SOCKET_ABSTRACT, CONTROL(ABSTRACT_UNIX_SOCKETS)},
    {&PROBE_SOCKET_SHARED, CONTROL(ABSTRACT_UNIX_SOCKETS)},
    {&PROBE_TERMINAL, CONTROL(SESSION)},
    {&PROBE_NO_CHILDREN, CONTROL(NO_CHILDREN)},
    {&PROBE_TIMEOUT, CONTROL(TIMEOUT)},
    {&PROBE_EXIT, CONTROL(PROCESS_TREE)},
    {&PROBE_OUTPUT_LIMIT, CONTROL(OUTPUT)},
    {&PROBE_TMP_SIZE, CONTROL(TMP_SIZE)},
    {&PROBE_SETID, CONTROL(SETID_FILES)},
    {&PROBE_KERNEL_SETTINGS, CONTROL(FILESYSTEM)},
    {&PROBE_INIT_CONCEALED, CONTROL(ENVIRONMENT)},
    {&PROBE_IPC_NAMESPACE, CONTROL(IPC_NAMESPACE)},
    {&PROBE_UTS_NAMESPACE, CONTROL(UTS_NAMESPACE)},
    {&PROBE_CGROUP_NAMESPACE, CONTROL(CGROUP_NAMESPACE)},
    {&PROBE_SELF_CHECK, CONTROL(SELF_CHECK)},
    {&PROBE_ALLOW_LIST, CONTROL(EGRESS)},
    {&PROBE_DENY_LIST, CONTROL(EGRESS)},
    {&PROBE_NAME_STUB, CONTROL(EGRESS)},
    {&PROBE_TUNNEL_NAME, CONTROL(EGRESS)},
    {&PROBE_ADDRESS_GUARD, CONTROL(ADDRESS_GUARD)},
    {&PROBE_BROKER_CONFINED, CONTROL(EGRESS)},
    {&PROBE_PUBLISH, CONTROL(NETWORK)},
    {&PROBE_SOCKET_GRANTED, CONTROL(HOST_UNIX_SOCKETS)},
    {&PROBE_MEMORY, CONTROL(MEMORY)},
    {&PROBE_PIDS, CONTROL(PIDS)},
    {&PROBE_CPUS, CONTROL(CPUS)},
    {&PROBE_PROCESS_CAP, CONTROL(PIDS)},
    {&PROBE_USER, CONTROL(FILESYSTEM)},
    {&PROBE_FILE_SIZE, CONTROL(FILE_SIZE)},
    {&PROBE_PROTECTED_PATHS, CONTROL(PROTECTED_PATHS)},
    {&PROBE_DENY_PATTERN, CONTROL(FILESYSTEM)},
    {&PROBE_GIT_CREDENTIALS, CONTROL(FILESYSTEM)},
    {&PROBE_TOOLCHAINS, CONTROL(FILESYSTEM)},
    {&PROBE_PRIVATE_TERMINAL, CONTROL(SESSION)},
    {&PROBE_VERIFY, CONTROL(VERIFY) | CONTROL(VERIFY_REPLACEMENT)},
    {&PROBE_SECCOMP_TRACED, CONTROL(SECCOMP)},
    {&PROBE_READ_UNGRANTED, CONTROL(FILESYSTEM)},
    {&PROBE_ATTRIBUTES, CONTROL(FILE_ATTRIBUTES)},
    {&PROBE_DESCRIPTOR_ATTRIBUTES, CONTROL(DESCRIPTOR_ATTRIBUTES)},
    {&PROBE_FIFO, CONTROL(HOST_FIFOS)},
    {&PROBE_HOST_PROCESS, CONTROL(HOST_PROCESSES)},
    {&PROBE_TRACE_HOST_PROCESS, CONTROL(HOST_PROCESSES)},
    {&PROBE_INIT_UNKILLABLE, CONTROL(PROCESS_TREE)},
    {&PROBE_REFORKING, CONTROL(PROCESS_TREE)},
    {&PROBE_LIFELINE, CONTROL(PROCESS_TREE)},
    {&PROBE_UDP, CONTROL(NETWORK)},
    {&PROBE_USER_NAMESPACE, CONTROL(USER_NAMESPACE)},
    {&PROBE_STAGE, CONTROL(STAGE)},
    {&PROBE_NO_PTRACE, CONTROL(NO_PTRACE)},
};

/* These follow, for what only the Landlock backend has. */
static const struct row MONITOR_PROBES[] = {
    {&PROBE_SYSTEM_V, CONTROL(SECCOMP)},
    {&PROBE_PRIVATE_DIRECTORY, CONTROL(FILESYSTEM)},
    {&PROBE_SOCKET_FIXED, CONTROL(EGRESS)},
};
/* clang-format on */

/* The reason that a result would give, though its policy asked for all that it can. */
static const char *find_lack(const struct backend *backend, control_set controls)
{
    for (enum control control = 0; control < CONTROL_COUNT; control++)
        if ((controls & CONTROL_BIT(control)) && backend->lacks[control])
            return backend->lacks[control];
    return NULL;
}

static void adapt_to_landlock(struct listed_probe *listed)
{
    struct probe *probe = &listed->probe;
    const struct difference *other = &probe->landlock;

    listed->lacking = other->lacking ? other->lacking : listed->lacking;
    probe->landlock_abi = 0;
    if (other->goal)
        probe->goal = other->goal;
    if (other->control)
        probe->control = other->control;
    if (other->setup.payload)
        probe->setup = other->setup;
    if (other->check_host)
        probe->check_host = other->check_host;
}

bool catalogue_get(const struct backend *backend, size_t index, struct listed_probe *listed)
{
    bool shares_host = !backend->abilities.own_root;
    size_t shared = COUNT_OF(PROBES);

    if (index >= shared + (shares_host ? COUNT_OF(MONITOR_PROBES) : 0))
        return false;
    const struct row *row = index < shared ? &PROBES[index] : &MONITOR_PROBES[index - shared];
    *listed = (struct listed_probe){*row->probe, row->controls, find_lack(backend, row->controls)};
    if (shares_host)
        adapt_to_landlock(listed);
    return true;
}
