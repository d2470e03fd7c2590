#include "sandbox/namespace/second_layer.h"

#define CHANGE (ACCESS_WRITE | ACCESS_TRUNCATE)

static int allow_root(const struct ruleset *ruleset, const struct plan *plan)
{
    if (ruleset_allow_path(ruleset, "/", ACCESS_READ | ACCESS_REFER) < 0)
        return -1;
    for (size_t i = 0; i < plan->entry_count; i++) {
        const struct entry *entry = &plan->entries[i];
        if (entry->writable && entry->kind != ENTRY_PIN &&
            ruleset_allow_path(ruleset, entry->path, CHANGE) < 0)
            return -1;
    }
    return 0;
}

int landlock_apply(const struct launch *launch, struct error *err)
{
    /* Sockets made inside the sandbox need no rule for RESOLVE_UNIX. */
    const struct handled handled = {ACCESS_READ | ACCESS_REFER | CHANGE | ACCESS_RESOLVE_UNIX, 0,
                                    SCOPE_ABSTRACT_UNIX};
    SCOPED(ruleset_close) struct ruleset ruleset = {.fd = -1};

    if (launch->landlock_abi < LANDLOCK_ABI_RENAME)
        return 0;
    if (ruleset_open(&ruleset, handled, launch->landlock_abi) < 0 ||
        allow_root(&ruleset, launch->plan) < 0 ||
        ruleset_allow_passed(&ruleset, launch->plan) < 0 || ruleset_enforce(&ruleset) < 0)
        return fail_setup(err, "cannot apply Landlock");
    return 0;
}
