/* Random trees and policies, judged by a model that knows only the documented path rules. */
#include "unit.h"

#include "fake_host.h"

#include "base/path.h"
#include "base/text.h"

#define ROUNDS 1500
#define PATHS 14
#define RULES 6

struct sample {
    char paths[PATHS][64];
    struct {
        const char *flag;
        const char *path;
    } rules[RULES];
};

/* "a-b" and "a.b" sort between "a" and "a/b" unless paths are compared by component. */
static void make_sample(struct sample *sample, struct world *world, uint64_t *seed)
{
    static const char *const TOPS[] = {"/data", "/tmp", "/home/me"};
    static const char *const NAMES[] = {"a", "a-b", "a.b", "\xff\n"};
    static const char *const FLAGS[] = {"read", "read", "write", "write", "deny"};

    for (size_t i = 0; i < PATHS; i++) {
        char *path = sample->paths[i];
        const char *parent = i < COUNT_OF(TOPS) ? TOPS[i] : sample->paths[random_below(seed, i)];
        char directory[80] = "";
        path[0] = '\0';
        text_append(directory, sizeof(directory), "%s/%s/", parent, NAMES[random_below(seed, 4)]);
        text_append(path, sizeof(sample->paths[i]), "%.*s", (int)strlen(directory) - 1, directory);
        world_add(world, directory);
    }
    for (size_t i = 0; i < RULES; i++) {
        sample->rules[i].flag = FLAGS[random_below(seed, COUNT_OF(FLAGS))];
        sample->rules[i].path = sample->paths[random_below(seed, PATHS)];
    }
}

static enum error_code plan_sample(const struct sample *sample, struct world *world, bool backwards)
{
    char flags[1024] = "";

    for (size_t i = 0; i < RULES; i++) {
        size_t at = backwards ? RULES - 1 - i : i;
        text_append(flags, sizeof(flags), "%s=%s ", sample->rules[at].flag, sample->rules[at].path);
    }
    return world_plan(world, flags);
}

static bool covered_by(const struct sample *sample, const char *flag, const char *path)
{
    for (size_t i = 0; i < RULES; i++)
        if (strcmp(sample->rules[i].flag, flag) == 0 && path_within(path, sample->rules[i].path))
            return true;
    return false;
}

static bool denies_a_grant(const struct sample *sample)
{
    for (size_t i = 0; i < RULES; i++)
        if (strcmp(sample->rules[i].flag, "deny") != 0 &&
            covered_by(sample, "deny", sample->rules[i].path))
            return true;
    return false;
}

static const char *expected_access(const struct sample *sample, const char *path)
{
    bool writable = covered_by(sample, "write", path);

    if (!writable && !covered_by(sample, "read", path))
        return "absent";
    if (covered_by(sample, "deny", path))
        return "masked";
    return writable ? "write" : "read";
}

/* A directory can be renamed if its parent is writable and it is no mount point. */
static void check_masks_stay_put(const struct world *world, const struct entry *mask)
{
    char path[PATH_MAX] = "";
    char parent[PATH_MAX] = "";

    text_append(parent, sizeof(parent), "%s", mask->target);
    while (parent[1]) {
        memcpy(path, parent, strlen(parent) + 1);
        path_cut_name(parent);
        if (strcmp(world_access(world, parent), "write") == 0)
            assert_non_null(world_entry(world, path));
    }
}

static void check_entries(const struct world *world)
{
    for (size_t i = 0; i < world->plan.entry_count; i++) {
        const struct entry *entry = &world->plan.entries[i];
        char parent[PATH_MAX] = "";
        text_append(parent, sizeof(parent), "%s", entry->target);
        path_cut_name(parent);
        const char *around = world_access(world, parent);

        assert_true(i == 0 || path_compare(entry[-1].target, entry->target) < 0);
        /* Whatever is not `in_host_tree` gets created, and that must never be on the host. */
        assert_int_equal(entry->in_host_tree, strcmp(around, "absent") != 0);
        if (entry->kind == ENTRY_BIND)
            assert_string_not_equal(around, entry->writable ? "write" : "read");
        if (entry->kind == ENTRY_MASK)
            check_masks_stay_put(world, entry);
    }
}

static void describe(const struct world *world, char *text, size_t size)
{
    text[0] = '\0';
    for (size_t i = 0; i < world->plan.entry_count; i++) {
        const struct entry *entry = &world->plan.entries[i];
        text_append(text, size, "%d %s %d %s\n", entry->kind, entry->target, entry->writable,
                    entry->reason);
    }
}

TEST(every_path_has_the_access_that_the_rules_give_in_any_order)
{
    uint64_t seed = 1;
    size_t planned = 0;

    for (size_t round = 0; round < ROUNDS; round++) {
        struct world *world = world_new();
        struct sample sample;
        char forwards[8192];
        char backwards[8192];

        make_sample(&sample, world, &seed);
        enum error_code expected = denies_a_grant(&sample) ? E_DENY_HIDES_GRANT : E_NONE;
        assert_int_equal(plan_sample(&sample, world, false), expected);
        if (expected != E_NONE)
            continue;
        planned++;
        for (size_t i = 0; i < PATHS; i++)
            assert_string_equal(world_access(world, sample.paths[i]),
                                expected_access(&sample, sample.paths[i]));
        check_entries(world);

        describe(world, forwards, sizeof(forwards));
        assert_int_equal(plan_sample(&sample, world, true), E_NONE);
        describe(world, backwards, sizeof(backwards));
        assert_string_equal(forwards, backwards);
    }
    assert_in_range(planned, ROUNDS / 4, ROUNDS - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_path_has_the_access_that_the_rules_give_in_any_order),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
