#include "frontend/cli/advice.h"

#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "policy/options.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct search {
    struct plan *plan;
    const struct host *host;
    const char *named; /* where it was found, before links are followed */
    struct resolution found;
};

static bool is_file_on_host(struct search *search, const char *path)
{
    struct error ignored;

    search->named = path;
    return path &&
           resolve(search->host, &search->plan->arena, path, &search->found, &ignored) == 0 &&
           search->found.cause == 0 && S_ISREG(search->found.node.mode);
}

static bool find_on_host(struct search *search, const char *command)
{
    struct arena *arena = &search->plan->arena;
    const char *directories = host_variable(search->host, "PATH");

    if (command[0] == '/')
        return is_file_on_host(search, command);
    if (strchr(command, '/'))
        return is_file_on_host(search, arena_format(arena, "%s/%s", search->plan->cwd, command));
    while (directories && *directories) {
        int length = (int)strcspn(directories, ":");
        if (directories[0] == '/' &&
            is_file_on_host(search, arena_format(arena, "%.*s/%s", length, directories, command)))
            return true;
        directories += length + (directories[length] == ':');
    }
    return false;
}

void advise_on_command(struct error *err, const char *command, struct plan *plan,
                       const struct host *host)
{
    struct search search = {plan, host, .named = NULL};

    if (!find_on_host(&search, command))
        return;
    const struct entry *mount = plan_find_mount(plan, search.found.path);
    bool by_path = strchr(command, '/');
    if (mount && mount->kind == ENTRY_MASK) {
        error_set_hint(err, "%s is masked: %s", mount->path, mount->reason);
    } else if (err->code == E_COMMAND_NOT_EXECUTABLE) {
        if (!(search.found.node.mode & 0111))
            error_set_hint(err, "make it executable: chmod +x %s", shell_quote(search.named).text);
    } else if (!mount || !entry_shows_host(mount)) {
        error_set_hint(err, "it exists on the host, as %s, but is not granted; add %s--read %s%s",
                       search.named, by_path ? "" : "--toolchains, or ",
                       shell_quote(search.named).text, by_path ? "" : " --env PATH");
    } else if (by_path || !plan->policy->baseline) {
        error_set_hint(err, "it is granted, so its interpreter or loader, or a link on the way, is "
                            "missing inside; grant that with --read");
    } else {
        error_set_hint(err,
                       "on the host it is %s; name it in full, or add --toolchains or --env PATH",
                       shell_quote(search.named).text);
    }
}

void advise_of_warnings(const struct plan *plan)
{
    for (size_t i = 0; i < plan->warnings.count; i++) {
        fputs("pinfold: warning: ", stderr);
        print_escaped(stderr, plan->warnings.items[i]);
        fputc('\n', stderr);
    }
}

static void print_denial(const char *kind, const char *target, unsigned count, const char *hint)
{
    fprintf(stderr, "pinfold: denied %s%s", kind, kind[0] ? " " : "");
    print_escaped(stderr, target);
    if (count > 1)
        fprintf(stderr, " (%u times)", count);
    fputs(text_starts_with(hint, "no flag") ? "; " : "; to allow it: ", stderr);
    print_escaped(stderr, hint);
    fputc('\n', stderr);
}

static void print_denials(const struct result *result)
{
    for (size_t i = 0; result->ledger && i < result->ledger->count; i++) {
        const struct denial *denial = &result->ledger->denials[i];
        print_denial("", denial->target, denial->count, denial->hint);
    }
    for (size_t i = 0; i < result->trace.count; i++) {
        const struct sighting *seen = &result->trace.items[i];
        if (sighting_is_denial(seen->kind))
            print_denial(sighting_kind_name(seen->kind), seen->target, seen->count, seen->hint);
    }
    if (result_count_omitted_denials(result))
        fprintf(stderr, "pinfold: denied %" PRIu64 " more attempts, on other targets\n",
                result_count_omitted_denials(result));
}

static const char *limit_flag(const char *limit)
{
    char key[32] = "";

    text_append(key, sizeof(key), "limits.%s", limit);
    return option_by_key(key)->flag;
}

static void advise_on_git(const struct plan *plan)
{
    for (size_t i = 0; i < plan->entry_count; i++) {
        const struct entry *entry = &plan->entries[i];
        if (entry->kind != ENTRY_PROTECT || strcmp(path_name(entry->path), "config") != 0)
            continue;
        fputs("pinfold: if git could not write its config, add --unprotect ", stderr);
        print_escaped(stderr, shell_quote(entry->path).text);
        fputc('\n', stderr);
        return;
    }
}

void advise_on_result(const struct result *result, const char *command)
{
    const struct plan *plan = result->enforced;

    if (plan->policy->trace || isatty(STDERR_FILENO))
        print_denials(result);
    if (!isatty(STDERR_FILENO))
        return;
    if (plan_uses_landlock(plan))
        fputs(
            "pinfold: with Landlock, the host's paths and processes were visible, and git hooks in "
            "the workspace writable\n",
            stderr);
    for (size_t i = 0; i < plan->missing_denies.count; i++) {
        fputs("pinfold: nothing to deny at ", stderr);
        print_escaped(stderr, plan->missing_denies.items[i]);
        fputc('\n', stderr);
    }
    if (result->status == STATUS_NONZERO && strcmp(path_name(command), "git") == 0)
        advise_on_git(plan);
    if ((result->status == STATUS_NONZERO || result->status == STATUS_SIGNALED) &&
        result->signal != SIGINT && !plan->policy->trace && !result->ledger &&
        !plan_uses_landlock(plan))
        fputs("pinfold: if the sandbox was in the way, --trace shows what it denied\n", stderr);
    if (result->status == STATUS_TIMEOUT)
        fprintf(stderr, "pinfold: timed out after %gs (--timeout)\n",
                (double)plan->policy->limits.timeout_ms / 1000);
    if (result->status == STATUS_LIMIT)
        fprintf(stderr, "pinfold: the command was ended at its limit (--%s)\n",
                limit_flag(result->limit));
}
