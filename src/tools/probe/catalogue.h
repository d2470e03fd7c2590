/* The probes, by the file that holds each. catalogue.c puts them in order. */
#pragma once

#include "tools/probe/fixture.h"

struct listed_probe {
    struct probe probe; /* as it is made with the backend */
    control_set controls;
    const char *lacking; /* why that backend cannot have it on any host; or NULL */
};

/* The probes of a backend, in order. Returns false past the last. */
bool catalogue_get(const struct backend *backend, size_t index, struct listed_probe *listed);

/* processes.c */
extern const struct probe PROBE_PID_NAMESPACE;
extern const struct probe PROBE_NO_CHILDREN;
extern const struct probe PROBE_NO_PTRACE;
extern const struct probe PROBE_HOST_PROCESS;
extern const struct probe PROBE_TRACE_HOST_PROCESS;
extern const struct probe PROBE_INIT_UNKILLABLE;

/* endings.c */
extern const struct probe PROBE_KILL_SUPERVISOR;
extern const struct probe PROBE_KILL_INIT;
extern const struct probe PROBE_TIMEOUT;
extern const struct probe PROBE_EXIT;
extern const struct probe PROBE_LIFELINE;
extern const struct probe PROBE_REFORKING;
extern const struct probe PROBE_PRIVATE_DIRECTORY;

/* files.c */
extern const struct probe PROBE_MASK_DEFAULT;
extern const struct probe PROBE_MASK_CAPABILITY;
extern const struct probe PROBE_WRITE_OUTSIDE;
extern const struct probe PROBE_UNGRANTED_ABSENT;
extern const struct probe PROBE_REMOUNT;
extern const struct probe PROBE_UNMOUNT;
extern const struct probe PROBE_PINNED;
extern const struct probe PROBE_SETID;
extern const struct probe PROBE_KERNEL_SETTINGS;
extern const struct probe PROBE_TMP_SIZE;

/* host_files.c */
extern const struct probe PROBE_READ_UNGRANTED;
extern const struct probe PROBE_ATTRIBUTES;
extern const struct probe PROBE_DESCRIPTOR_ATTRIBUTES;
extern const struct probe PROBE_FIFO;
extern const struct probe PROBE_STAGE;

/* sockets.c */
extern const struct probe PROBE_UDP;
extern const struct probe PROBE_NETWORK;
extern const struct probe PROBE_SOCKET_PATH;
extern const struct probe PROBE_SOCKET_IN_GRANT;
extern const struct probe PROBE_SOCKET_ABSTRACT;
extern const struct probe PROBE_SOCKET_SHARED;
extern const struct probe PROBE_SOCKET_GRANTED;
extern const struct probe PROBE_SOCKET_FIXED;

/* privileges.c */
extern const struct probe PROBE_CAPABILITIES;
extern const struct probe PROBE_NO_NEW_PRIVS;
extern const struct probe PROBE_SECCOMP;
extern const struct probe PROBE_SECCOMP_TRACED;
extern const struct probe PROBE_NESTED_USER_NAMESPACE;
extern const struct probe PROBE_INIT_CONCEALED;
extern const struct probe PROBE_SELF_CHECK;

/* inheritance.c */
extern const struct probe PROBE_ENVIRONMENT;
extern const struct probe PROBE_DESCRIPTORS;
extern const struct probe PROBE_DESCRIPTOR_REOPEN;
extern const struct probe PROBE_TERMINAL;
extern const struct probe PROBE_OUTPUT_LIMIT;
extern const struct probe PROBE_IPC_NAMESPACE;
extern const struct probe PROBE_UTS_NAMESPACE;
extern const struct probe PROBE_CGROUP_NAMESPACE;
extern const struct probe PROBE_USER_NAMESPACE;
extern const struct probe PROBE_SYSTEM_V;

/* egress.c */
extern const struct probe PROBE_ALLOW_LIST;
extern const struct probe PROBE_DENY_LIST;
extern const struct probe PROBE_NAME_STUB;
extern const struct probe PROBE_TUNNEL_NAME;
extern const struct probe PROBE_ADDRESS_GUARD;
extern const struct probe PROBE_BROKER_CONFINED;
extern const struct probe PROBE_PUBLISH;

/* limits.c */
extern const struct probe PROBE_MEMORY;
extern const struct probe PROBE_PIDS;
extern const struct probe PROBE_CPUS;
extern const struct probe PROBE_PROCESS_CAP;
extern const struct probe PROBE_USER;
extern const struct probe PROBE_FILE_SIZE;

/* everyday.c */
extern const struct probe PROBE_PROTECTED_PATHS;
extern const struct probe PROBE_DENY_PATTERN;
extern const struct probe PROBE_GIT_CREDENTIALS;
extern const struct probe PROBE_TOOLCHAINS;
extern const struct probe PROBE_PRIVATE_TERMINAL;

/* embedding.c */
extern const struct probe PROBE_VERIFY;
