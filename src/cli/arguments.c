#include "cli/arguments.h"

#include "base/text.h"
#include "policy/file.h"
#include "policy/options.h"

#include <string.h>

/* A policy flag, held back until the policy file has been read. */
struct flag {
    const struct option_spec *option;
    const char *value;
};

struct parser {
    struct arguments *arguments;
    char **next;
    bool runs_command;
    const char *policy_file;
    struct flag *flags;
    size_t flag_count;
};

static int unknown_flag(const char *word, const char *name, struct error *err)
{
    static const char *const OWN_FLAGS[] = {"json", "report", "policy", "help"};
    struct suggestion nearest = {.word = name};

    for (size_t i = 0; i < OPTION_COUNT; i++)
        if (OPTIONS[i].flag)
            suggestion_offer(&nearest, OPTIONS[i].flag);
    for (size_t i = 0; i < COUNT_OF(OWN_FLAGS); i++)
        suggestion_offer(&nearest, OWN_FLAGS[i]);
    error_set(err, E_USAGE, "unknown flag %.*s", (int)strcspn(word, "="), word);
    if (nearest.distance <= strlen(name) / 2 && strcmp(word + 2, nearest.best) != 0)
        return fail_hint(err, "did you mean --%s?", nearest.best);
    return fail_hint(err, "--help lists the flags");
}

static int take_value(struct parser *parser, const char *name, const char **value,
                      struct error *err)
{
    if (*value)
        return 0;
    if (!*parser->next || strcmp(*parser->next, "--") == 0)
        return fail(err, E_USAGE, "--%s needs a value", name);
    *value = *parser->next++;
    return 0;
}

static int take_switch(bool *target, const char *name, const char *value, struct error *err)
{
    if (value)
        return fail(err, E_USAGE, "--%s takes no value", name);
    *target = true;
    return 0;
}

static int take_policy_flag(struct parser *parser, const struct option_spec *option,
                            const char *value, struct error *err)
{
    if (option_is_switch(option) ? take_switch(&(bool){false}, option->flag, value, err) < 0
                                 : take_value(parser, option->flag, &value, err) < 0)
        return -1;
    struct flag *flags = arena_extend(&parser->arguments->policy.arena, parser->flags,
                                      parser->flag_count, sizeof(*flags));
    if (!flags)
        return fail_memory(err);
    flags[parser->flag_count++] = (struct flag){option, value};
    parser->flags = flags;
    return 0;
}

static int take_flag(struct parser *parser, struct error *err)
{
    struct arguments *arguments = parser->arguments;
    const char *word = *parser->next++;
    const char *start = word + (word[1] == '-' ? 2 : 1);
    const char *value = strchr(word, '=');
    char name[64] = "";

    text_append(name, sizeof(name), "%.*s", (int)strcspn(start, "="), start);
    value = value ? value + 1 : NULL;
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
        return take_switch(&arguments->help, name, value, err);
    if (word[1] != '-')
        return unknown_flag(word, name, err);
    if (strcmp(name, "json") == 0)
        return take_switch(&arguments->json, name, value, err);
    if (strcmp(name, "report") == 0 && parser->runs_command) {
        arguments->policy.report = value;
        return take_value(parser, name, &arguments->policy.report, err);
    }
    if (strcmp(name, "policy") == 0) {
        if (parser->policy_file)
            return fail(err, E_USAGE, "--policy can be given only once");
        parser->policy_file = value;
        return take_value(parser, name, &parser->policy_file, err);
    }
    const struct option_spec *option = option_by_flag(name);
    return option ? take_policy_flag(parser, option, value, err) : unknown_flag(word, name, err);
}

static bool is_flag(const char *word)
{
    return word && word[0] == '-' && word[1] != '\0' && strcmp(word, "--") != 0;
}

static bool has_separator(char **words)
{
    while (*words && strcmp(*words, "--") != 0)
        words++;
    return *words != NULL;
}

/* Reads on after a bad flag, since --json or --report may follow it. */
static int take_flags(struct parser *parser, struct error *err)
{
    struct error later;
    bool failed = false;

    while (is_flag(*parser->next)) {
        if (take_flag(parser, failed ? &later : err) == 0)
            continue;
        failed = true;
        /* The next word may be the bad flag's value, unless it may be the command. */
        if (*parser->next && **parser->next != '-' &&
            (!parser->runs_command || has_separator(parser->next)))
            parser->next++;
    }
    if (*parser->next && strcmp(*parser->next, "--") == 0)
        parser->next++;
    return failed ? -1 : 0;
}

/* Flags override the file's way of choosing a workspace, but not each other's. */
static int settle_workspace(struct policy *policy, bool scratch_in_file, bool scratch_by_flag,
                            struct error *err)
{
    bool workspace_by_flag = policy->workspace.text && policy->workspace.base == BASE_CALLER;

    if (workspace_by_flag && scratch_by_flag)
        return fail(err, E_USAGE, "--workspace and --scratch cannot be combined");
    policy->scratch = scratch_by_flag || (scratch_in_file && !workspace_by_flag);
    return 0;
}

static int apply_flags(const struct parser *parser, struct policy *policy, struct error *err)
{
    bool scratch_in_file = policy->scratch;

    policy->scratch = false;
    for (size_t i = 0; i < parser->flag_count; i++) {
        const struct flag *flag = &parser->flags[i];
        if (option_apply_flag(policy, flag->option, flag->value, err) == 0)
            continue;
        if (err->code == E_POLICY_INVALID)
            err->code = E_USAGE;
        return fail_context(err, "--%s", flag->option->flag);
    }
    return settle_workspace(policy, scratch_in_file, policy->scratch, err);
}

int arguments_parse(struct arguments *arguments, char **words, bool runs_command, struct error *err)
{
    struct parser parser = {arguments, words, runs_command, .flags = NULL};

    *arguments = (struct arguments){0};
    policy_init(&arguments->policy);
    if (take_flags(&parser, err) < 0)
        return -1;
    arguments->command = parser.next;
    arguments->has_policy = parser.policy_file || parser.flag_count > 0;
    if (arguments->help)
        return 0;
    if (runs_command && !arguments->command[0]) {
        error_set(err, E_USAGE, "no command was given");
        return fail_hint(err, "pinfold run [OPTION...] -- COMMAND [ARG...]");
    }
    if (!runs_command && arguments->command[0])
        return fail(err, E_USAGE, "unexpected word \"%s\": this subcommand runs no command",
                    arguments->command[0]);
    if (parser.policy_file && policy_load(&arguments->policy, parser.policy_file, err) < 0)
        return -1;
    return apply_flags(&parser, &arguments->policy, err);
}

void arguments_release(struct arguments *arguments)
{
    policy_release(&arguments->policy);
}

void arguments_print_policy_help(FILE *out)
{
    fprintf(out, "\nPolicy (repeat a flag to add to its list):\n  %-27s%s\n", "--policy FILE",
            "start from this JSON file; flags add to it");
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        const struct option_spec *option = &OPTIONS[i];
        char usage[64] = "";
        if (!option->flag)
            continue;
        text_append(usage, sizeof(usage), "--%s %s", option->flag,
                    option->operand ? option->operand : "");
        fprintf(out, "  %-27s%s\n", usage, option->help);
    }
}
