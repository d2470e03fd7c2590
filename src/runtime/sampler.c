#include "runtime/sampler.h"

#include "base/io.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/kcmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define LEAST_PAUSE_MS 20
#define USUAL_PAUSE_MS 200
/* The pause is at least this many times what the round took. */
#define PAUSE_FACTOR 30
#define TURN_MS 2
/* Dividing up shared pages takes a walk of the page tables. These map 2 GiB. */
#define MAX_TABLES_KB 4096

struct family {
    struct samples *samples;
    pid_t parent;
    int threads;
};

void sampler_start(struct sampler *sampler, pid_t init, bool wants_memory)
{
    *sampler = (struct sampler){init, wants_memory, clock_ms(), clock_ms() + LEAST_PAUSE_MS};
}

void sampler_watch(const struct sampler *sampler, struct loop *loop)
{
    if (sampler->init)
        loop_wake_at(loop, sampler->due_at);
}

static long find_number(const char *text, const char *label)
{
    const char *line = strstr(text, label);

    return line ? strtol(line + strlen(label), NULL, 10) : 0;
}

/* Its share of each page. A child of vfork has none: all are its parent's. */
static long measure_memory(const struct sampled *process)
{
    char text[4096];

    if (syscall(SYS_kcmp, process->pid, process->parent, KCMP_VM, 0, 0) == 0 ||
        read_text(AT_FDCWD, FORMAT(64, "/proc/%d/status", process->pid), text, sizeof(text)) < 0)
        return 0;
    long resident = find_number(text, "\nVmRSS:");
    if (find_number(text, "\nVmPTE:") > MAX_TABLES_KB ||
        read_text(AT_FDCWD, FORMAT(64, "/proc/%d/smaps_rollup", process->pid), text, sizeof(text)) <
            0)
        return resident;
    return find_number(text, "\nPss:");
}

static double measure_cpu(pid_t pid)
{
    struct timespec used;
    clockid_t clock;

    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) < 0)
        return 0;
    return (double)used.tv_sec * 1e3 + (double)used.tv_nsec / 1e6;
}

static int add_children_of_thread(void *context, const char *name, mode_t type)
{
    const struct family *family = context;
    struct samples *samples = family->samples;
    char text[SAMPLES_MAX * 8];
    char *at = text;

    (void)type;
    if (read_text(family->threads, FORMAT(64, "%s/children", name), text, sizeof(text)) < 0)
        return 0;
    for (long pid; samples->count < SAMPLES_MAX && (pid = strtol(at, &at, 10)) > 0 && *at;)
        samples->items[samples->count++] = (struct sampled){(pid_t)pid, family->parent};
    return 0;
}

static int add_children(struct samples *samples, pid_t parent)
{
    OWNED_FD int threads =
        open(FORMAT(64, "/proc/%d/task", parent), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (threads < 0)
        return -1;
    (void)!visit_directory(threads, add_children_of_thread,
                           &(struct family){samples, parent, threads});
    return 0;
}

/* Init is pinfold's own, and the peak of a process that is alone is known exactly when it ends. */
static void look_at_next(struct sampler *sampler)
{
    struct samples *present = &sampler->present;
    struct sampled *process = &present->items[sampler->next];

    (void)add_children(present, process->pid);
    if (sampler->next++ == 0)
        return;
    process->cpu_ms = measure_cpu(process->pid);
    if (sampler->wants_memory && present->count > 2)
        process->memory_kb = measure_memory(process);
}

static int compare_pids(const void *left, const void *right)
{
    return ((const struct sampled *)left)->pid - ((const struct sampled *)right)->pid;
}

/* A process that changes parents during a round can be found twice. */
static void sort_unique(struct samples *samples)
{
    size_t kept = 0;

    qsort(samples->items, samples->count, sizeof(*samples->items), compare_pids);
    for (size_t i = 0; i < samples->count; i++)
        if (kept == 0 || samples->items[kept - 1].pid != samples->items[i].pid)
            samples->items[kept++] = samples->items[i];
    samples->count = kept;
}

/* The numbers in a /proc of another PID namespace would be strangers'. */
bool samples_can_be_taken(void)
{
    return process_ids_match_proc() && access("/proc/thread-self/children", R_OK) == 0;
}

int samples_list_tree(struct samples *tree, pid_t init)
{
    tree->count = 0;
    if (add_children(tree, init) < 0)
        return -1;
    for (size_t i = 0; i < tree->count; i++)
        (void)add_children(tree, tree->items[i].pid);
    errno = EOVERFLOW;
    if (tree->count == SAMPLES_MAX)
        return -1;
    sort_unique(tree);
    return 0;
}

static void end_round(struct sampler *sampler)
{
    struct samples round = sampler->present;
    long memory_kb = 0;

    sort_unique(&round);
    for (struct sampled *each = round.items; each < round.items + round.count; each++) {
        const struct sampled *before =
            bsearch(each, sampler->past.items, sampler->past.count, sizeof(*each), compare_pids);
        sampler->cpu_ms += MAX(0, each->cpu_ms - (before ? before->cpu_ms : 0));
        memory_kb += each->memory_kb;
    }
    sampler->peak_kb = MAX(sampler->peak_kb, memory_kb);
    sampler->present = (struct samples){sampler->past.items, 0};
    sampler->past = round;

    double pause = MIN((clock_ms() - sampler->started_at) / 50, USUAL_PAUSE_MS);
    sampler->due_at = clock_ms() + MAX(MAX(pause, LEAST_PAUSE_MS), PAUSE_FACTOR * sampler->cost_ms);
}

static bool begin_round(struct sampler *sampler)
{
    if (!sampler->past.items &&
        (!samples_can_be_taken() ||
         !(sampler->past.items = malloc(SAMPLES_MAX * sizeof(struct sampled))) ||
         !(sampler->present.items = malloc(SAMPLES_MAX * sizeof(struct sampled)))))
        return false;
    sampler->present.items[sampler->present.count++] = (struct sampled){sampler->init};
    sampler->next = 0;
    sampler->cost_ms = 0;
    return true;
}

void sampler_serve(struct sampler *sampler)
{
    double start = clock_ms();

    if (!sampler->init || start < sampler->due_at)
        return;
    if (sampler->present.count == 0 && !begin_round(sampler)) {
        sampler->init = 0;
        return;
    }
    double cpu_before = measure_cpu(0);
    do
        look_at_next(sampler);
    while (sampler->next < sampler->present.count && clock_ms() < start + TURN_MS);
    sampler->cost_ms += measure_cpu(0) - cpu_before;
    if (sampler->next == sampler->present.count)
        end_round(sampler);
}

void sampler_finish(struct sampler *sampler, struct usage *usage)
{
    usage->cpu_ms = MAX(usage->cpu_ms, sampler->cpu_ms);
    if (sampler->wants_memory && sampler->past.count > 0) {
        usage->peak_memory_kb = MAX(usage->max_rss_kb, sampler->peak_kb);
        usage->peak_memory_source = "sampled";
    }
    free(sampler->present.items);
    free(sampler->past.items);
    *sampler = (struct sampler){0};
}
