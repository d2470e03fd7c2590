/* Launches a payload the way that `pinfold run` launches a command: plan, then supervise. */
#include "tools/probe/fixture.h"

#include "base/io.h"
#include "base/message.h"
#include "base/text.h"
#include "policy/options.h"
#include "runtime/sandbox.h"
#include "runtime/stage.h"
#include "sandbox/backend.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

struct errand {
    struct fixture *fixture;
    const struct setup *setup;
};

static void run_payload(void *context)
{
    const struct errand *errand = context;

    /* As after execve. And with the PID namespace off, nothing else would end a stuck payload. */
    prctl(PR_SET_DUMPABLE, 1UL, 0UL, 0UL, 0UL);
    alarm((unsigned)errand->fixture->request->patience_ms / 1000 + 1);
    if (!errand->setup->payload_in_broker)
        errand->setup->payload(errand->fixture);
    errand->fixture->tally->payload_finished = true;
}

static void run_in_broker(void *context)
{
    const struct errand *errand = context;

    if (errand->setup->payload_in_broker)
        errand->setup->payload(errand->fixture);
}

static int apply_flags(struct policy *policy, const char *const *flags, size_t count,
                       struct error *err)
{
    for (size_t i = 0; i < count && flags[i]; i++) {
        const char *value = strchr(flags[i], '=');
        char name[32] = "";
        text_append(name, sizeof(name), "%.*s", (int)strcspn(flags[i], "="), flags[i]);
        if (option_apply_flag(policy, option_by_flag(name), value ? value + 1 : NULL, err) < 0)
            return -1;
    }
    return 0;
}

static int make_plan(const struct fixture *fixture, struct plan *plan, struct policy *policy,
                     const struct setup *setup, bool confined, struct error *err)
{
    struct host host;

    policy_init(policy);
    policy->backend = fixture->request->backend;
    policy->children = setup->needs_children || fixture_allows_children(fixture);
    if (apply_flags(policy, setup->flags, COUNT_OF(setup->flags), err) < 0 ||
        apply_flags(policy, confined ? setup->confined : setup->open, COUNT_OF(setup->open), err) <
            0)
        return -1;
    if (!policy->scratch)
        policy->workspace = (struct policy_path){".", BASE_CALLER};
    if (host_describe(&host, policy->user, &plan->arena, err) < 0 ||
        backend_settle(policy, &host, &plan->arena, err) < 0)
        return -1;
    return launch_plan(plan, policy, &host, err);
}

/* The self-check would rightly stop a launch that lacks a layer, unless it is what is probed. */
static unsigned layers_off(const struct setup *setup, bool confined)
{
    unsigned off = setup->always_off | (confined ? 0 : setup->layers);

    return off && !(setup->layers & LAYER_SELF_CHECK) ? off | LAYER_SELF_CHECK : off;
}

static _Noreturn void be_bare_payload(struct fixture *fixture, const struct setup *setup,
                                      int witness)
{
    int self = (int)syscall(SYS_pidfd_open, getpid(), 0);

    fixture_need(fixture, self >= 0 && handover_send(witness, &self, 1) == 0, "reach the probe");
    run_payload(&(struct errand){fixture, setup});
    _exit(0);
}

/* The user's own plan goes without its stage, which a probe must neither make nor lock. */
static void run_staged(const struct fixture *fixture, struct launch *launch, struct result *result)
{
    SCOPED(stage_close) struct stage *stage = NULL;
    struct orders orders = {.lifeline = fixture->lifeline < 0 ? 0 : fixture->lifeline};

    if (!fixture->plan && policy_is_staged(launch->plan->policy) &&
        !(stage = stage_begin_run(launch->plan, &launch->overlays, &result->error)))
        result_fail(result);
    else
        supervise(launch, &orders, result);
}

static _Noreturn void be_supervisor(struct fixture *fixture, const struct setup *setup,
                                    bool confined, int witness)
{
    struct errand errand = {fixture, setup};
    char hosts[PATH_MAX] = "";
    struct trial trial = {
        layers_off(setup, confined), run_payload, run_in_broker, &errand, hosts, witness};
    struct policy policy;
    struct plan plan = {0};
    struct result result = {0};
    struct launch launch = {fixture->plan ? fixture->plan : &plan,
                            .own_argv = fixture->request->own_argv, .trial = &trial};

    text_append(hosts, sizeof(hosts), "%s/hosts", fixture->directory);
    fixture_need(fixture, fixture->output < 0 || dup2(fixture->output, STDOUT_FILENO) >= 0,
                 "redirect the output");
    fixture_need(fixture,
                 fixture->terminal < 0 ||
                     (setsid() > 0 && ioctl(fixture->terminal, TIOCSCTTY, 0) == 0),
                 "take the terminal");
    if (!fixture->plan && make_plan(fixture, &plan, &policy, setup, confined, &result.error) < 0)
        result_fail(&result);
    else
        run_staged(fixture, &launch, &result);
    fixture->tally->status = result.status;
    fixture->tally->error = result.error;
    _exit(0);
}

void fixture_runner(struct fixture *fixture, const struct setup *setup, bool confined)
{
    pid_t parent = getpid();
    int ends[2];

    fixture_need(fixture, socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0,
                 "make a socket");
    OWNED_FD int witness = ends[0];
    if (!confined)
        fd_close(&fixture->lifeline);
    pid_t pid = fork();
    if (pid == 0) {
        if (prctl(PR_SET_PDEATHSIG, (unsigned long)SIGKILL, 0UL, 0UL, 0UL) < 0 ||
            getppid() != parent)
            _exit(1);
        if (!confined && setup->open_is_bare)
            be_bare_payload(fixture, setup, ends[1]);
        be_supervisor(fixture, setup, confined, ends[1]);
    }
    fd_close(&ends[1]);
    fixture->supervisor = pid < 0 ? -1 : (int)syscall(SYS_pidfd_open, pid, 0);
    fixture_need(fixture, fixture->supervisor >= 0, "start a supervisor");
    fixture_need(fixture, handover_receive(witness, &fixture->init, 1) == 0, "launch a sandbox");
}
