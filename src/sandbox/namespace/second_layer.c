#include "sandbox/namespace/second_layer.h"

#define CHANGE (ACCESS_WRITE | ACCESS_TRUNCATE)

static int allow_root(const struct ruleset *ruleset, const struct plan *plan)
{
    if (ruleset_allow_path(ruleset, "/", ACCESS_READ | ACCESS_REFER) < 0)
        return -1;
    for (size_t i = 0; i < plan->entry_count; i++) {
        const struct entry *entry = &plan->entries[i];
        if (entry->writable && entry->kind != ENTRY_PIN &&
            ruleset_allow_path(ruleset, entry->target, CHANGE) < 0)
            return -1;
    }
    return 0;
}

int second_layer_apply(const struct sandbox_spec *spec, control_set *applied, struct error *err)
{
    /* Sockets made inside the sandbox need no rule for RESOLVE_UNIX. */
    const struct handled handled = {ACCESS_READ | ACCESS_REFER | CHANGE | ACCESS_RESOLVE_UNIX, 0,
                                    SCOPE_ABSTRACT_UNIX};
    SCOPED(ruleset_close) struct ruleset ruleset = {.fd = -1};

    if (spec->landlock_abi < LANDLOCK_ABI_RENAME)
        return 0;
    if (ruleset_open(&ruleset, handled, spec->landlock_abi) < 0 ||
        allow_root(&ruleset, spec->plan) < 0 || ruleset_allow_passed(&ruleset, spec->plan) < 0 ||
        ruleset_enforce(&ruleset, applied) < 0)
        return fail_setup(err, "cannot apply Landlock");
    return 0;
}
