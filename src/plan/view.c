#include "plan/view.h"

#include "base/io.h"
#include "base/text.h"

#include <inttypes.h>
#include <string.h>

#define MAX_PATH_COLUMN 48

static const char *const KIND_NAMES[] = {
    [ENTRY_MASK] = "mask", [ENTRY_COVER] = "cover",         [ENTRY_BIND] = "bind",
    [ENTRY_PIN] = "pin",   [ENTRY_DEVICE] = "device",       [ENTRY_TMPFS] = "tmpfs",
    [ENTRY_PROC] = "proc", [ENTRY_DEVPTS] = "devpts",       [ENTRY_FILE] = "file",
    [ENTRY_LINK] = "link", [ENTRY_DIRECTORY] = "directory",
};

static const char *access_name(const struct entry *entry)
{
    if (entry->kind == ENTRY_MASK || entry->kind == ENTRY_COVER)
        return "none";
    return entry->writable ? "write" : "read";
}

static const char *network_name(const struct policy *policy)
{
    return policy->network.unrestricted ? "unrestricted" : "none";
}

static size_t text_width(const char *text)
{
    size_t width = 0;

    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

static size_t path_width(const struct entry *entry)
{
    return text_width(entry->path) + (entry->kind == ENTRY_LINK ? 4 + text_width(entry->text) : 0);
}

static void print_entries(const struct plan *plan, FILE *out)
{
    size_t column = 0;

    for (size_t i = 0; i < plan->entry_count; i++) {
        size_t width = path_width(&plan->entries[i]);
        column = width > column && width <= MAX_PATH_COLUMN ? width : column;
    }
    fprintf(out, "%-9s  %-6s  %-*s  %s\n", "KIND", "ACCESS", (int)column, "PATH", "WHY");
    for (size_t i = 0; i < plan->entry_count; i++) {
        const struct entry *entry = &plan->entries[i];
        size_t width = path_width(entry);
        fprintf(out, "%-9s  %-6s  ", KIND_NAMES[entry->kind], access_name(entry));
        print_escaped(out, entry->path);
        if (entry->kind == ENTRY_LINK) {
            fputs(" -> ", out);
            print_escaped(out, entry->text);
        }
        fprintf(out, "%*s  %s\n", (int)(width < column ? column - width : 0), "", entry->reason);
    }
}

static void print_field(FILE *out, const char *label, const char *value)
{
    fprintf(out, "%-13s", label);
    print_escaped(out, value);
    fputc('\n', out);
}

static void print_names(FILE *out, const char *label, const struct strings *variables)
{
    fprintf(out, "%-12s", label);
    for (size_t i = 0; i < variables->count; i++) {
        char name[256] = " ";
        const char *variable = variables->items[i];
        text_append(name, sizeof(name), "%.*s", (int)strcspn(variable, "="), variable);
        print_escaped(out, name);
    }
    fputc('\n', out);
}

static void print_limits(const struct limits *limits, FILE *out)
{
    fprintf(out, "%-13s", "limits");
    if (limits->timeout_ms)
        fprintf(out, "timeout %gs, ", (double)limits->timeout_ms / 1000);
    if (limits->output)
        fprintf(out, "output %" PRIu64 " bytes, ", limits->output);
    fprintf(out, "grace %gs, each tmpfs %g MiB\n", (double)limits->grace_ms / 1000,
            (double)limits->tmp_size / (1 << 20));
}

void plan_print(const struct plan *plan, FILE *out)
{
    const struct policy *policy = plan->policy;

    print_entries(plan, out);
    fputc('\n', out);
    print_field(out, "workspace", plan->workspace);
    print_field(out, "cwd", plan->cwd);
    print_field(out, "network", network_name(policy));
    print_field(out, "children", policy->children ? "allowed" : "forbidden");
    print_names(out, "environment", &plan->environment);
    if (policy->credentials.count > 0)
        print_names(out, "credentials", &policy->credentials);
    print_limits(&policy->limits, out);
    for (size_t i = 0; i < plan->missing_denies.count; i++) {
        fprintf(out, "%-13s", "not masked");
        print_escaped(out, plan->missing_denies.items[i]);
        fputs(" is denied but does not exist\n", out);
    }
}

static int set_text(json_t *object, const char *key, const char *text)
{
    return json_set_bytes(object, key, text, strlen(text));
}

static json_t *entry_to_json(const struct entry *entry)
{
    OWNED_JSON json_t *object = json_pack("{ss ss ss}", "kind", KIND_NAMES[entry->kind], "access",
                                          access_name(entry), "reason", entry->reason);

    if (set_text(object, "path", entry->path) < 0 ||
        (entry->text &&
         set_text(object, entry->kind == ENTRY_LINK ? "target" : "content", entry->text) < 0))
        return NULL;
    return json_incref(object);
}

static json_t *entries_to_json(const struct plan *plan)
{
    OWNED_JSON json_t *list = json_array();

    for (size_t i = 0; i < plan->entry_count; i++)
        if (json_array_append_new(list, entry_to_json(&plan->entries[i])) < 0)
            return NULL;
    return json_incref(list);
}

/* Each string up to the first of the bytes in `end`. */
static json_t *strings_to_json(const struct strings *strings, const char *end)
{
    OWNED_JSON json_t *list = json_array();

    for (size_t i = 0; i < strings->count; i++) {
        OWNED_MEMORY char *text = strndup(strings->items[i], strcspn(strings->items[i], end));
        if (!text || json_array_append_new(list, json_lossy_string(text)) < 0)
            return NULL;
    }
    return json_incref(list);
}

static json_t *limit_to_json(uint64_t limit)
{
    return limit ? json_integer((json_int_t)limit) : json_null();
}

static json_t *limits_to_json(const struct limits *limits)
{
    return json_pack("{so sI so so}", "timeout_ms", limit_to_json(limits->timeout_ms), "grace_ms",
                     (json_int_t)limits->grace_ms, "output", limit_to_json(limits->output),
                     "tmp_size", limit_to_json(limits->tmp_size));
}

json_t *plan_to_json(const struct plan *plan)
{
    const struct policy *policy = plan->policy;
    /* clang-format off */
    OWNED_JSON json_t *object = json_pack("{si so ss sb sb so so so so}",
        "version", 1,
        "entries", entries_to_json(plan),
        "network", network_name(policy),
        "children", policy->children,
        "as_pid_1", policy->as_pid_1,
        "environment", strings_to_json(&plan->environment, "="),
        "credentials", strings_to_json(&policy->credentials, "="),
        "limits", limits_to_json(&policy->limits),
        "missing_denies", strings_to_json(&plan->missing_denies, ""));
    /* clang-format on */

    if (set_text(object, "workspace", plan->workspace) < 0 ||
        set_text(object, "cwd", plan->cwd) < 0 || set_text(object, "home", plan->home) < 0)
        return NULL;
    return json_incref(object);
}
