/* Findings for people and for programs. */
#include "tools/probe/probe.h"

#include "base/text.h"

#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/utsname.h>
#include <unistd.h>

#define STATE_WIDTH 11
#define NARROWEST_TEXT 28

static const struct {
    const char *name;
    const char *colour;
} STATES[] = {
    [PROBE_PROVED] = {"proved", "\033[32m"},
    [PROBE_NOT_PROVED] = {"not-proved", "\033[1;31m"},
    [PROBE_UNSUPPORTED] = {"unsupported", "\033[33m"},
};

static bool is_file_system(const char *path, long magic)
{
    struct statfs status;

    return statfs(path, &status) == 0 && status.f_type == magic;
}

static const char *find_cgroups(void)
{
    if (is_file_system("/sys/fs/cgroup", CGROUP2_SUPER_MAGIC))
        return "v2";
    if (!is_file_system("/sys/fs/cgroup/memory", CGROUP_SUPER_MAGIC))
        return "none";
    return is_file_system("/sys/fs/cgroup/unified", CGROUP2_SUPER_MAGIC) ? "hybrid" : "v1";
}

size_t findings_count(const struct findings *findings, enum probe_state state)
{
    size_t count = 0;

    for (size_t i = 0; i < findings->count; i++)
        count += findings->each[i].state == state;
    return count;
}

static void print_host(const struct findings *findings, FILE *out)
{
    struct utsname kernel = {0};
    int abi = findings->platform.landlock_abi;

    uname(&kernel);
    fprintf(out, "backend          %s\n", findings->platform.backend->name);
    fprintf(out, "kernel           Linux %s %s\n", kernel.release, kernel.machine);
    fprintf(out, "user namespaces  %s to uid %u\n",
            findings->has_namespaces ? "available" : "unavailable", geteuid());
    fprintf(out, "Landlock ABI     %s\n", abi > 0 ? FORMAT(16, "%d", abi) : "none");
    fprintf(out, "cgroups          %s\n\n", find_cgroups());
}

static void print_wrapped(FILE *out, const char *text, size_t indent, unsigned columns)
{
    size_t room = columns >= indent + NARROWEST_TEXT ? columns - indent : SIZE_MAX;

    while (strlen(text) > room) {
        const char *space = memrchr(text, ' ', room + 1);
        if (!space)
            break;
        print_escaped(out, FORMAT(FINDING_TEXT_SIZE, "%.*s", (int)(space - text), text));
        fprintf(out, "\n%*s", (int)indent, "");
        text = space + 1;
    }
    print_escaped(out, text);
    fputc('\n', out);
}

void findings_print(const struct findings *findings, FILE *out, bool colour, unsigned columns)
{
    size_t width = 0;

    for (size_t i = 0; i < findings->count; i++)
        if (strlen(findings->each[i].name) > width)
            width = strlen(findings->each[i].name);
    print_host(findings, out);
    for (size_t i = 0; i < findings->count; i++) {
        const struct finding *finding = &findings->each[i];
        fprintf(out, "%-*s  %s%-*s%s  ", (int)width, finding->name,
                colour ? STATES[finding->state].colour : "", STATE_WIDTH,
                STATES[finding->state].name, colour ? "\033[0m" : "");
        if (finding->path) {
            print_escaped(out, finding->path);
            fputs(": ", out);
        }
        print_wrapped(out, finding->text, width + STATE_WIDTH + 4, finding->path ? 0 : columns);
    }
    fprintf(out, "\n%zu proved, %zu not proved, %zu unsupported\n",
            findings_count(findings, PROBE_PROVED), findings_count(findings, PROBE_NOT_PROVED),
            findings_count(findings, PROBE_UNSUPPORTED));
}

static json_t *controls_to_json(control_set controls)
{
    OWNED_JSON json_t *names = json_array();

    for (enum control control = 0; control < CONTROL_COUNT; control++)
        if ((controls & CONTROL_BIT(control)) &&
            json_array_append_new(names, json_string(control_name(control))) < 0)
            return NULL;
    return json_incref(names);
}

static json_t *finding_to_json(const struct finding *finding)
{
    const char *name = FORMAT(PATH_MAX + 64, "%s%s%s", finding->name, finding->path ? ":" : "",
                              finding->path ? finding->path : "");
    return json_pack(
        "{so ss so so}", "name", json_lossy_string(name), "state", STATES[finding->state].name,
        finding->state == PROBE_PROVED ? "evidence" : "reason", json_lossy_string(finding->text),
        "controls", controls_to_json(finding->controls));
}

json_t *findings_to_json(const struct findings *findings)
{
    OWNED_JSON json_t *probes = json_array();
    struct utsname kernel = {0};

    uname(&kernel);
    for (size_t i = 0; i < findings->count; i++)
        if (json_array_append_new(probes, finding_to_json(&findings->each[i])) < 0)
            return NULL;
    /* clang-format off */
    return json_pack("{si ss s{so so sI sb si ss} sO so}",
        "version", 1,
        "backend", findings->platform.backend->name,
        "host",
            "kernel", json_lossy_string(kernel.release),
            "architecture", json_lossy_string(kernel.machine),
            "uid", (json_int_t)geteuid(),
            "user_namespaces", findings->has_namespaces,
            "landlock_abi", findings->platform.landlock_abi,
            "cgroups", find_cgroups(),
        "probes", probes,
        "error", json_from_error(&findings->unavailable));
    /* clang-format on */
}
