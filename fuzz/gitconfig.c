/* Git's configuration: each setting uses up input, and has names that are safe to write back. */
#include "fuzz.h"

#include "workspace/git/config.h"

#define NAME "abcdefghijklmnopqrstuvwxyz0123456789-."

void fuzz(struct span input)
{
    struct git_setting setting = {0};

    for (size_t before = input.size; git_config_next(&input, &setting); before = input.size) {
        REQUIRE(input.size < before);
        REQUIRE(setting.key[0] && span_has_only(span_of(setting.key), NAME));
        REQUIRE(span_has_only(span_of(setting.section), NAME));
        struct span subsection = span_of(setting.subsection);
        span_take_until(&subsection, "\n");
        REQUIRE(subsection.size == 0);
    }
}
