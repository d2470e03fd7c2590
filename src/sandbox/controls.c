#include "sandbox/controls.h"

#include "base/path.h"
#include "sandbox/linux/descriptors.h"
#include "sandbox/linux/resources.h"
#include "sandbox/namespace/second_layer.h"

#include <sys/stat.h>

const char *control_name(enum control control)
{
    static const char *const NAMES[CONTROL_COUNT] = {
        [CONTROL_USER_NAMESPACE] = "user_namespace",
        [CONTROL_FILESYSTEM] = "filesystem",
        [CONTROL_PATH_ABSENCE] = "path_absence",
        [CONTROL_FILE_ATTRIBUTES] = "file_attributes",
        [CONTROL_PROTECTED_PATHS] = "protected_paths",
        [CONTROL_VERIFY] = "verify",
        [CONTROL_VERIFY_REPLACEMENT] = "verify_replacement",
        [CONTROL_STAGE] = "stage",
        [CONTROL_PID_NAMESPACE] = "pid_namespace",
        [CONTROL_HOST_PROCESSES] = "host_processes",
        [CONTROL_PROCESS_TREE] = "process_tree",
        [CONTROL_IPC_NAMESPACE] = "ipc_namespace",
        [CONTROL_UTS_NAMESPACE] = "uts_namespace",
        [CONTROL_CGROUP_NAMESPACE] = "cgroup_namespace",
        [CONTROL_NETWORK] = "network",
        [CONTROL_EGRESS] = "egress",
        [CONTROL_ADDRESS_GUARD] = "address_guard",
        [CONTROL_CAPABILITIES] = "capabilities",
        [CONTROL_NO_NEW_PRIVS] = "no_new_privs",
        [CONTROL_SECCOMP] = "seccomp",
        [CONTROL_SESSION] = "session",
        [CONTROL_ENVIRONMENT] = "environment",
        [CONTROL_DESCRIPTORS] = "descriptors",
        [CONTROL_DESCRIPTOR_REOPEN] = "descriptor_reopen",
        [CONTROL_DESCRIPTOR_ATTRIBUTES] = "descriptor_attributes",
        [CONTROL_SETID_FILES] = "setid_files",
        [CONTROL_HOST_FIFOS] = "host_fifos",
        [CONTROL_HOST_UNIX_SOCKETS] = "host_unix_sockets",
        [CONTROL_ABSTRACT_UNIX_SOCKETS] = "abstract_unix_sockets",
        [CONTROL_NO_CHILDREN] = "no_children",
        [CONTROL_NO_PTRACE] = "no_ptrace",
        [CONTROL_TIMEOUT] = "timeout",
        [CONTROL_OUTPUT] = "output",
        [CONTROL_MEMORY] = "memory",
        [CONTROL_PIDS] = "pids",
        [CONTROL_CPUS] = "cpus",
        [CONTROL_FILE_SIZE] = "file_size",
        [CONTROL_TMP_SIZE] = "tmp_size",
        [CONTROL_SELF_CHECK] = "self_check",
    };

    return NAMES[control];
}

bool control_is_wanted(enum control control, const struct policy *policy)
{
    switch (control) {
    case CONTROL_VERIFY:
    case CONTROL_VERIFY_REPLACEMENT:
        return policy->verify.count > 0;
    case CONTROL_STAGE:
        return policy_is_staged(policy);
    case CONTROL_NETWORK:
        return !policy->network.unrestricted;
    case CONTROL_EGRESS:
    case CONTROL_ADDRESS_GUARD:
        return network_has_egress(&policy->network);
    case CONTROL_NO_CHILDREN:
        return !policy->children;
    case CONTROL_NO_PTRACE:
        return !policy->ptrace;
    case CONTROL_TIMEOUT:
        return policy->limits.timeout_ms > 0;
    case CONTROL_OUTPUT:
        return policy->limits.output > 0;
    case CONTROL_MEMORY:
        return policy->limits.memory > 0;
    case CONTROL_CPUS:
        return policy->limits.millicpus > 0;
    case CONTROL_FILE_SIZE:
        return policy->limits.file_size > 0;
    default:
        return true;
    }
}

/* Landlock's leave to write in a private directory covers all that is mounted below it. */
static bool reads_below_private(const struct plan *plan)
{
    const char *own = NULL;

    for (size_t i = 0; i < plan->entry_count; i++) {
        const struct entry *entry = &plan->entries[i];
        bool is_below = own && path_within(entry->path, own);
        if (!is_below && entry->kind == ENTRY_TMPFS)
            own = entry->path;
        if (is_below && entry->kind == ENTRY_BIND && !entry->writable && !S_ISREG(entry->node.mode))
            return true;
    }
    return false;
}

const char *control_shortfall_with_namespaces(enum control control, const struct launch *launch)
{
    const struct policy *policy = launch->plan->policy;
    int landlock_abi = launch->landlock_abi;

    if (control == CONTROL_PROTECTED_PATHS && launch->plan->watch.is_partial)
        return "the search for them was cut short; the top of each writable grant is covered";
    if (control == CONTROL_VERIFY_REPLACEMENT && launch->plan->watch.replaceable_count > 0)
        return "in a writable grant, the host can rename another file over a verified one; the run "
               "then ends in an error";
    if (control == CONTROL_PIDS && !policy->limits.pids && !resources_cap_by_default(launch->plan))
        return "before Linux 6.14, only a cgroup caps root's processes; use --pids or --user";
    if (control == CONTROL_DESCRIPTOR_ATTRIBUTES && descriptors_expose_attributes(launch))
        return "the command can change the mode and times of a host file or device that it was "
               "passed as a descriptor; pass a pipe instead";
    if (control == CONTROL_HOST_FIFOS && landlock_abi < LANDLOCK_ABI_RENAME)
        return "a named pipe in a readable path can be written; closing that needs Landlock ABI 2";
    if (control == CONTROL_HOST_FIFOS && reads_below_private(launch->plan))
        return "a named pipe in a read grant below the home directory or /tmp can be written";
    if (control == CONTROL_DESCRIPTOR_REOPEN && landlock_abi < LANDLOCK_ABI_TRUNCATE)
        return "a host file passed for reading can be changed through /proc/self/fd if its "
               "permissions allow; closing that needs Landlock ABI 3";
    if (control == CONTROL_DESCRIPTOR_REOPEN && launch->passes_protected_file)
        return "a protected or denied file in a writable grant was passed for reading, and can be "
               "changed through /proc/self/fd; pass a pipe instead";
    if (control == CONTROL_HOST_UNIX_SOCKETS && landlock_abi < LANDLOCK_ABI_UNIX_PATHS)
        return "a host socket that lies inside a readable path can be connected to; closing that "
               "needs Landlock ABI 9";
    if (control == CONTROL_ABSTRACT_UNIX_SOCKETS && policy->network.unrestricted &&
        landlock_abi < LANDLOCK_ABI_SCOPES)
        return "the host's network includes its abstract sockets; closing those needs Landlock "
               "ABI 6";
    return NULL;
}

const char *control_shortfall_with_landlock(enum control control, const struct launch *launch)
{
    static const char *const BY_NATURE[CONTROL_COUNT] = {
        [CONTROL_USER_NAMESPACE] = "the command is the caller on the host, without capabilities",
        [CONTROL_PATH_ABSENCE] = ("an ungranted path cannot be opened, but its name, attributes "
                                  "and changes can be seen"),
        [CONTROL_PROTECTED_PATHS] = ("git hooks and the like in a writable grant can be changed; "
                                     "only new ones are reported"),
        [CONTROL_PID_NAMESPACE] = "the host's processes and their command lines can be seen",
        [CONTROL_IPC_NAMESPACE] = "System V IPC and message queues are refused instead",
        [CONTROL_UTS_NAMESPACE] = "the host's name can be seen",
        [CONTROL_CGROUP_NAMESPACE] = "the host's cgroup paths can be seen",
        [CONTROL_TMP_SIZE] = "the private directories are on the host's disk, and have no size",
    };

    if (control == CONTROL_PIDS && !launch->plan->policy->limits.pids)
        return "without a user namespace, only a cgroup caps processes; use --pids";
    return BY_NATURE[control];
}

const char *control_shortfall_of_plan(enum control control, const struct plan *plan)
{
    if (control == CONTROL_ADDRESS_GUARD && plan->upstream.is_set)
        return "names that go through HTTPS_PROXY are resolved there, so neither private nor "
               "denied addresses are checked for them";
    if (control == CONTROL_SETID_FILES && plan->allows_setgid)
        return "the workspace is a setgid directory, so the setgid bit can be set; setuid cannot";
    return NULL;
}
