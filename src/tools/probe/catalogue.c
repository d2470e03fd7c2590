#include "tools/probe/catalogue.h"

struct row {
    const struct probe *probe;
    uint64_t controls;
};

/* Callers rely on this order: add to the end. */
/* clang-format off */
static const struct row PROBES[] = {
    {&PROBE_PID_NAMESPACE, PROVES(PID_NAMESPACE)},
    {&PROBE_KILL_SUPERVISOR, PROVES(PROCESS_TREE)},
    {&PROBE_KILL_INIT, PROVES(PROCESS_TREE)},
    {&PROBE_MASK_DEFAULT, PROVES(FILESYSTEM)},
    {&PROBE_MASK_CAPABILITY, PROVES(FILESYSTEM)},
    {&PROBE_NETWORK, PROVES(NETWORK)},
    {&PROBE_WRITE_OUTSIDE, PROVES(FILESYSTEM)},
    {&PROBE_UNGRANTED_ABSENT, PROVES(PATH_ABSENCE)},
    {&PROBE_REMOUNT, PROVES(FILESYSTEM)},
    {&PROBE_UNMOUNT, PROVES(FILESYSTEM)},
    {&PROBE_PINNED, PROVES(FILESYSTEM)},
    {&PROBE_CAPABILITIES, PROVES(CAPABILITIES)},
    {&PROBE_NO_NEW_PRIVS, PROVES(NO_NEW_PRIVS)},
    {&PROBE_SECCOMP, PROVES(SECCOMP)},
    {&PROBE_NESTED_USER_NAMESPACE, PROVES(SECCOMP)},
    {&PROBE_ENVIRONMENT, PROVES(ENVIRONMENT)},
    {&PROBE_DESCRIPTORS, PROVES(DESCRIPTORS)},
    {&PROBE_DESCRIPTOR_REOPEN, PROVES(DESCRIPTOR_REOPEN)},
    {&PROBE_SOCKET_PATH, PROVES(HOST_UNIX_SOCKETS)},
    {&PROBE_SOCKET_IN_GRANT, PROVES(HOST_UNIX_SOCKETS)},
    {&PROBE_SOCKET_ABSTRACT, PROVES(ABSTRACT_UNIX_SOCKETS)},
    {&PROBE_SOCKET_SHARED, PROVES(ABSTRACT_UNIX_SOCKETS)},
    {&PROBE_TERMINAL, PROVES(SESSION)},
    {&PROBE_NO_CHILDREN, PROVES(NO_CHILDREN)},
    {&PROBE_TIMEOUT, PROVES(TIMEOUT)},
    {&PROBE_EXIT, PROVES(PROCESS_TREE)},
    {&PROBE_OUTPUT_LIMIT, PROVES(OUTPUT)},
    {&PROBE_TMP_SIZE, PROVES(TMP_SIZE)},
    {&PROBE_SETID, PROVES(SETID_FILES)},
    {&PROBE_KERNEL_SETTINGS, PROVES(FILESYSTEM)},
    {&PROBE_INIT_CONCEALED, PROVES(ENVIRONMENT)},
    {&PROBE_IPC_NAMESPACE, PROVES(IPC_NAMESPACE)},
    {&PROBE_UTS_NAMESPACE, PROVES(UTS_NAMESPACE)},
    {&PROBE_CGROUP_NAMESPACE, PROVES(CGROUP_NAMESPACE)},
    {&PROBE_SELF_CHECK, PROVES(SELF_CHECK)},
    {&PROBE_ALLOW_LIST, PROVES(EGRESS)},
    {&PROBE_DENY_LIST, PROVES(EGRESS)},
    {&PROBE_NAME_STUB, PROVES(EGRESS)},
    {&PROBE_TUNNEL_NAME, PROVES(EGRESS)},
    {&PROBE_ADDRESS_GUARD, PROVES(ADDRESS_GUARD)},
    {&PROBE_BROKER_CONFINED, PROVES(EGRESS)},
    {&PROBE_PUBLISH, PROVES(NETWORK)},
    {&PROBE_SOCKET_GRANTED, PROVES(HOST_UNIX_SOCKETS)},
    {&PROBE_MEMORY, PROVES(MEMORY)},
    {&PROBE_PIDS, PROVES(PIDS)},
    {&PROBE_CPUS, PROVES(CPUS)},
    {&PROBE_PROCESS_CAP, PROVES(PIDS)},
    {&PROBE_USER, PROVES(FILESYSTEM)},
    {&PROBE_FILE_SIZE, PROVES(FILE_SIZE)},
    {&PROBE_PROTECTED_PATHS, PROVES(PROTECTED_PATHS)},
    {&PROBE_DENY_PATTERN, PROVES(FILESYSTEM)},
    {&PROBE_GIT_CREDENTIALS, PROVES(FILESYSTEM)},
    {&PROBE_TOOLCHAINS, PROVES(FILESYSTEM)},
    {&PROBE_PRIVATE_TERMINAL, PROVES(SESSION)},
    {&PROBE_VERIFY, PROVES(VERIFY) | PROVES(VERIFY_REPLACEMENT)},
    {&PROBE_SECCOMP_TRACED, PROVES(SECCOMP)},
    {&PROBE_READ_UNGRANTED, PROVES(FILESYSTEM)},
    {&PROBE_ATTRIBUTES, PROVES(FILE_ATTRIBUTES)},
    {&PROBE_DESCRIPTOR_ATTRIBUTES, PROVES(DESCRIPTOR_ATTRIBUTES)},
    {&PROBE_FIFO, PROVES(HOST_FIFOS)},
    {&PROBE_HOST_PROCESS, PROVES(HOST_PROCESSES)},
    {&PROBE_TRACE_HOST_PROCESS, PROVES(HOST_PROCESSES)},
    {&PROBE_INIT_UNKILLABLE, PROVES(PROCESS_TREE)},
    {&PROBE_REFORKING, PROVES(PROCESS_TREE)},
    {&PROBE_LIFELINE, PROVES(PROCESS_TREE)},
    {&PROBE_UDP, PROVES(NETWORK)},
    {&PROBE_USER_NAMESPACE, PROVES(USER_NAMESPACE)},
    {&PROBE_STAGE, PROVES(STAGE)},
    {&PROBE_NO_PTRACE, PROVES(NO_PTRACE)},
};

/* These follow, for what only the Landlock backend has. */
static const struct row MONITOR_PROBES[] = {
    {&PROBE_SYSTEM_V, PROVES(SECCOMP)},
    {&PROBE_PRIVATE_DIRECTORY, PROVES(FILESYSTEM)},
    {&PROBE_SOCKET_FIXED, PROVES(EGRESS)},
};
/* clang-format on */

/* The reason that a result would give, though its policy asked for all that it can. */
static const char *find_shortfall_with_landlock(uint64_t controls)
{
    const struct policy policy = {.backend = BACKEND_LANDLOCK, .limits.pids = 1};
    const struct plan plan = {.policy = &policy};
    const struct launch launch = {.plan = &plan};
    const char *shortfall = NULL;

    for (enum control control = 0; control < CONTROL_COUNT && !shortfall; control++)
        if (controls & (1ULL << control))
            shortfall = control_shortfall_with_landlock(control, &launch);
    return shortfall;
}

static void adapt_to_landlock(struct listed_probe *listed)
{
    struct probe *probe = &listed->probe;
    const struct difference *other = &probe->landlock;

    listed->lacking =
        other->lacking ? other->lacking : find_shortfall_with_landlock(listed->controls);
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

bool catalogue_get(enum backend_kind backend, size_t index, struct listed_probe *listed)
{
    bool uses_landlock = backend == BACKEND_LANDLOCK;
    size_t shared = COUNT_OF(PROBES);

    if (index >= shared + (uses_landlock ? COUNT_OF(MONITOR_PROBES) : 0))
        return false;
    const struct row *row = index < shared ? &PROBES[index] : &MONITOR_PROBES[index - shared];
    *listed = (struct listed_probe){*row->probe, row->controls, NULL};
    if (uses_landlock)
        adapt_to_landlock(listed);
    return true;
}
