/* The controls by name, and which of them a given run has. */
#pragma once

#include "sandbox/namespace/backend.h"

enum control {
    CONTROL_USER_NAMESPACE,
    CONTROL_FILESYSTEM,
    CONTROL_PATH_ABSENCE,
    CONTROL_FILE_ATTRIBUTES,
    CONTROL_PROTECTED_PATHS,
    CONTROL_VERIFY,
    CONTROL_VERIFY_REPLACEMENT,
    CONTROL_STAGE,
    CONTROL_PID_NAMESPACE,
    CONTROL_HOST_PROCESSES,
    CONTROL_PROCESS_TREE,
    CONTROL_IPC_NAMESPACE,
    CONTROL_UTS_NAMESPACE,
    CONTROL_CGROUP_NAMESPACE,
    CONTROL_NETWORK,
    CONTROL_EGRESS,
    CONTROL_ADDRESS_GUARD,
    CONTROL_CAPABILITIES,
    CONTROL_NO_NEW_PRIVS,
    CONTROL_SECCOMP,
    CONTROL_SESSION,
    CONTROL_ENVIRONMENT,
    CONTROL_DESCRIPTORS,
    CONTROL_DESCRIPTOR_REOPEN,
    CONTROL_DESCRIPTOR_ATTRIBUTES,
    CONTROL_SETID_FILES,
    CONTROL_HOST_FIFOS,
    CONTROL_HOST_UNIX_SOCKETS,
    CONTROL_ABSTRACT_UNIX_SOCKETS,
    CONTROL_NO_CHILDREN,
    CONTROL_NO_PTRACE,
    CONTROL_TIMEOUT,
    CONTROL_OUTPUT,
    CONTROL_MEMORY,
    CONTROL_PIDS,
    CONTROL_CPUS,
    CONTROL_FILE_SIZE,
    CONTROL_TMP_SIZE,
    CONTROL_SELF_CHECK,
    CONTROL_COUNT
};

const char *control_name(enum control control);

/* Whether the policy calls for the control. */
bool control_is_wanted(enum control control, const struct policy *policy);

/*
 * Why a run cannot have a control that is on by default; NULL if it can. Ask before it starts, both
 * about the plan and about its backend.
 */
const char *control_shortfall_of_plan(enum control control, const struct plan *plan);
const char *control_shortfall_with_namespaces(enum control control, const struct launch *launch);
const char *control_shortfall_with_landlock(enum control control, const struct launch *launch);
