/*
 * The merge of git's configuration. The input is the base, the command's text and the host's, with
 * a form feed between them. Whatever the result has that the host's text had not must be harmless.
 */
#include "fuzz.h"

#include "base/path_set.h"
#include "workspace/git/config.h"
#include "workspace/git/config_merge.h"
#include "workspace/git/harmless.h"

#include <string.h>

static bool trusts_no_path(const void *context, const char *path)
{
    (void)context;
    (void)path;
    return false;
}

static bool has_setting(struct span text, const struct git_setting *wanted)
{
    struct git_setting setting = {0};

    while (git_config_next(&text, &setting))
        if (git_setting_is(&setting, wanted->section, wanted->key) &&
            strcmp(setting.subsection, wanted->subsection) == 0 &&
            strcmp(setting.value, wanted->value) == 0)
            return true;
    return false;
}

static struct strings list_remotes(struct span text, struct arena *arena)
{
    struct git_setting setting = {0};
    struct strings remotes = {0};

    while (git_config_next(&text, &setting))
        if (git_setting_is(&setting, "remote", "url"))
            REQUIRE(strings_add(&remotes, arena, arena_copy(arena, setting.subsection)) == 0);
    path_set_sort(&remotes);
    return remotes;
}

void fuzz(struct span input)
{
    SCOPED(arena_release) struct arena arena = {0};
    struct git_merge merge = {trusts_no_path};
    struct git_setting setting = {0};
    struct git_name name = {setting.section, setting.subsection, setting.key};
    struct span texts[GIT_CONFIG_SIDES];

    for (size_t i = 0; i < GIT_CONFIG_SIDES; i++) {
        texts[i] = span_take_until(&input, "\f");
        span_take_prefix_nocase(&input, "\f");
    }
    if (git_config_merge(texts, &arena, &merge) || !merge.text.data)
        return;
    struct strings remotes = list_remotes(merge.text, &arena);
    for (struct span rest = merge.text; git_config_next(&rest, &setting);)
        REQUIRE(has_setting(texts[GIT_CONFIG_HOST], &setting) ||
                (git_setting_is_harmless(&name, setting.value, &remotes) &&
                 !(git_name_is_url(&name) && git_url_path(setting.value))));
    REQUIRE(!setting.is_incomplete);

    /* Nor may a setting go that the command could not have removed. */
    setting = (struct git_setting){0};
    for (struct span rest = texts[GIT_CONFIG_HOST]; git_config_next(&rest, &setting);)
        REQUIRE(has_setting(merge.text, &setting) ||
                git_setting_is_harmless(&name, NULL, &remotes) ||
                (strcmp(setting.section, "remote") == 0 && strcmp(setting.key, "fetch") == 0));
}
