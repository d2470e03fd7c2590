/* A policy file is refused with a message that names it, or gives a policy within the limits. */
#include "fuzz.h"

#include "base/text.h"
#include "policy/file.h"

static void check_paths(const struct policy_paths *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        REQUIRE(paths->items[i].text[0] && strlen(paths->items[i].text) < PATH_MAX);
}

static void check_names(const struct strings *variables, bool have_values)
{
    for (size_t i = 0; i < variables->count; i++) {
        size_t length = strcspn(variables->items[i], "=");
        REQUIRE(length > 0 && (variables->items[i][length] == '=') == have_values);
    }
}

void fuzz(struct span input)
{
    SCOPED(policy_release) struct policy policy;
    struct error err;

    policy_init(&policy);
    if (policy_parse(&policy, "p.json", input.data, input.size, &err) < 0) {
        REQUIRE(err.code != E_NONE && text_starts_with(err.message, "p.json"));
        return;
    }
    check_paths(&policy.read);
    check_paths(&policy.read_optional);
    check_paths(&policy.write);
    check_paths(&policy.deny);
    check_paths(&policy.sockets);
    check_names(&policy.env, true);
    check_names(&policy.pass_env, false);
    check_names(&policy.credentials, false);
    REQUIRE(!(policy.scratch && policy.workspace.text));
    REQUIRE(policy.keep_fds.count == 0 && policy.limits.tmp_size > 0);
    if (policy_validate(&policy, &err) == 0 && policy.network.unrestricted)
        REQUIRE(policy.credentials.count == 0 && !network_needs_broker(&policy.network));
}
