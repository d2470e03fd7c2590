/*
 * All the work is done by a conductor process in a session of its own. It outlives pinfold just
 * long enough to end the probe at hand and remove the directory, however pinfold dies.
 */
#include "probe/probe.h"

#include "base/io.h"
#include "base/text.h"
#include "confine/landlock.h"
#include "probe/catalogue.h"
#include "probe/side.h"
#include "probe/user_policy.h"
#include "probe/verdict.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

struct notebook {
    struct tally confined;
    struct tally open;
    long carried;
};

static void run_probe(struct site *site, struct notebook *notebook, const struct probe *probe,
                      struct finding *finding)
{
    struct lab lab = {.probe = probe, .carried = &notebook->carried};
    int landlock_abi = landlock_query_abi();
    struct error why;

    if (landlock_abi < probe->landlock_abi) {
        finding_set(finding, PROBE_UNSUPPORTED, "it needs Landlock ABI %d, and this host has %d",
                    probe->landlock_abi, landlock_abi);
        return;
    }
    if (probe->needs_new_privs && prctl(PR_GET_NO_NEW_PRIVS, 0UL, 0UL, 0UL, 0UL) == 1) {
        finding_set(finding, PROBE_UNSUPPORTED, "pinfold's caller has no_new_privs already");
        return;
    }
    if (probe->check_host && probe->check_host(&why) < 0) {
        finding_set(finding, PROBE_UNSUPPORTED, "%s", why.message);
        return;
    }
    notebook->carried = 0;
    lab.confined = true;
    lab.tally = &notebook->confined;
    side_run(site, &lab);
    lab.confined = false;
    lab.tally = &notebook->open;
    side_run(site, &lab);
    verdict_reach(finding, probe, &notebook->confined, &notebook->open);
}

static bool backend_runs(struct site *site, struct tally *tally, struct findings *findings)
{
    struct lab lab = {.probe = &PROBE_ENVIRONMENT, .confined = true, .tally = tally};

    side_run(site, &lab);
    if (tally->error.code != E_BACKEND_UNAVAILABLE)
        return true;
    findings->unavailable = tally->error;
    for (size_t i = 0; i < findings->count; i++)
        finding_set(&findings->each[i], PROBE_UNSUPPORTED, "no sandbox can be built on this host");
    return false;
}

static bool is_chosen(const struct probe_request *request, const struct probe *probe)
{
    return !request->only || strcmp(request->only, probe->name) == 0;
}

static void run_all(struct site *site, struct notebook *notebook, struct findings *findings)
{
    struct finding *finding = findings->each;

    if (!backend_runs(site, &notebook->confined, findings))
        return;
    for (size_t i = 0; probe_at(i) && !site_is_abandoned(site); i++)
        if (is_chosen(site->request, probe_at(i)))
            run_probe(site, notebook, probe_at(i), finding++);
    if (!site_is_abandoned(site))
        user_policy_prove(site, &notebook->confined, finding);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

/* A setgid parent would give the canaries a group that the sandbox does not map. */
static int make_directory(struct site *site)
{
    const char *parent = getenv("TMPDIR");
    char pattern[PATH_MAX] = "";

    text_append(pattern, sizeof(pattern), "%s/pinfold-probe.XXXXXX",
                parent && parent[0] == '/' && access(parent, W_OK) == 0 ? parent : "/tmp");
    if (!mkdtemp(pattern))
        return -1;
    if (chmod(pattern, 0700) == 0 && realpath(pattern, site->directory))
        return 0;
    rmdir(pattern);
    return -1;
}

static int leave_caller(void)
{
    OWNED_FD int null = open("/dev/null", O_RDWR | O_CLOEXEC);

    /* The probes' supervisors must not take up the user's terminal. */
    if (isatty(STDERR_FILENO) && dup2(null, STDERR_FILENO) < 0)
        return -1;
    if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0 || setsid() < 0)
        return -1;
    return prctl(PR_SET_CHILD_SUBREAPER, 1UL, 0UL, 0UL, 0UL);
}

static _Noreturn void conduct(const struct probe_request *request, int lifeline,
                              struct findings *findings)
{
    struct site site = {request, lifeline, "", 0};
    struct notebook *notebook = shared_alloc(sizeof(*notebook));

    if (!notebook || leave_caller() < 0 || make_directory(&site) < 0) {
        error_set_errno(&findings->unavailable, E_SETUP_FAILED,
                        "cannot prepare a temporary directory for the probes");
        _exit(1);
    }
    run_all(&site, notebook, findings);
    _exit(nftw(site.directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) < 0);
}

static size_t findings_size(size_t count)
{
    return sizeof(struct findings) + count * sizeof(struct finding);
}

static struct findings *findings_new(const struct probe_request *request)
{
    size_t own = 0;

    for (size_t i = 0; probe_at(i); i++)
        own += is_chosen(request, probe_at(i));
    size_t count = own + user_policy_finding_count(request->plan);
    struct findings *findings = shared_alloc(findings_size(count));
    if (!findings)
        return NULL;
    for (size_t i = 0; probe_at(i); i++)
        if (is_chosen(request, probe_at(i)))
            findings->each[findings->count++].name = probe_at(i)->name;
    user_policy_name(request->plan, findings->each + own);
    findings->count = count;
    for (size_t i = 0; i < count; i++)
        finding_set(&findings->each[i], PROBE_NOT_PROVED, "the probe did not run");
    return findings;
}

void findings_release(struct findings **findings)
{
    if (*findings)
        munmap(*findings, findings_size((*findings)->count));
    *findings = NULL;
}

struct findings *probes_run(const struct probe_request *request, struct error *err)
{
    struct findings *findings = findings_new(request);
    int lifeline[2] = {-1, -1};
    pid_t pid = -1;

    if (findings && signal(SIGCHLD, SIG_DFL) != SIG_ERR && pipe2(lifeline, O_CLOEXEC) == 0)
        pid = fork();
    if (pid == 0) {
        close(lifeline[1]);
        conduct(request, lifeline[0], findings);
    }
    if (pid < 0 || waitpid(pid, NULL, 0) < 0) {
        error_set_errno(err, E_SETUP_FAILED, "cannot run the probes");
        findings_release(&findings);
    }
    fd_close(&lifeline[0]);
    fd_close(&lifeline[1]);
    return findings;
}
