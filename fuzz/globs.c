/* A pattern matches in a made-up tree just what a plain recursive matcher says that it does. */
#include "fuzz.h"

#include "base/path.h"
#include "base/text.h"
#include "plan/glob.h"

#include <fnmatch.h>
#include <sys/stat.h>

#define LONGEST 200

/* A final slash marks a directory. */
static const char *const TREE[] = {
    "/w/",      "/w/.env",  "/w/a/",       "/w/a/.env",    "/w/a/a/", "/w/a/a/b.pem",
    "/w/a/[b]", "/w/b.pem", "/w/\xff*\\/", "/w/\xff*\\/a", "/w/**/",  "/w/**/b",
};

struct node_path {
    char text[32];
};

static struct node_path path_of(const char *item)
{
    struct node_path path = {""};

    text_append(path.text, sizeof(path.text), "%s", item);
    path_clean(path.text);
    return path;
}

static int list(const struct host *host, const char *path, name_visitor *visit, void *context)
{
    int cause = 0;

    (void)host;
    for (size_t i = 0; i < COUNT_OF(TREE) && !cause; i++) {
        struct node_path child = path_of(TREE[i]);
        struct node_path parent = child;
        path_cut_name(parent.text);
        if (strcmp(parent.text, path) == 0)
            cause = visit(context, path_name(child.text),
                          strlen(child.text) < strlen(TREE[i]) ? S_IFDIR : S_IFREG);
    }
    return cause;
}

static const char *next_component(const char **cursor, char component[static LONGEST + 1])
{
    const char *start;
    size_t length;

    while ((start = path_next(cursor, &length)) && length == 1 && start[0] == '.')
        continue;
    component[0] = '\0';
    if (start)
        text_append(component, LONGEST + 1, "%.*s", (int)length, start);
    return start;
}

/* NOLINTNEXTLINE(misc-no-recursion): the plainest form is the point */
static bool matches(const char *pattern, const char *path)
{
    char wanted[LONGEST + 1];
    char name[LONGEST + 1];
    const char *rest = pattern;
    const char *below = path;

    if (!next_component(&rest, wanted) || !next_component(&below, name))
        return !wanted[0] && !next_component(&below, name);
    const char *after = rest;
    char following[LONGEST + 1];
    if (strcmp(wanted, "**") == 0 && next_component(&after, following))
        return matches(rest, path) || (strcmp(following, "**") != 0 && matches(pattern, below));
    return fnmatch(wanted, name, 0) == 0 && matches(rest, below);
}

void fuzz(struct span input)
{
    SCOPED(arena_release) struct arena arena = {0};
    OWNED_MEMORY char *pattern =
        fuzz_text(fuzz_start(input, input.size < LONGEST ? input.size : LONGEST));
    struct error err;
    struct planner planner = {.arena = &arena, .host = &(struct host){.list = list}, .err = &err};
    struct strings found = {0};

    /* The pattern is the user's own, and each "**" multiplies the work. */
    size_t stars = 0;
    for (const char *at = pattern; (at = strstr(at, "**")); at += 2)
        stars++;
    if (stars > 6)
        return;
    REQUIRE(glob_expand(&planner, "/w", pattern, &found) == 0);
    for (size_t i = 1; i < COUNT_OF(TREE) && !strstr(pattern, ".."); i++) {
        struct node_path path = path_of(TREE[i]);
        REQUIRE(strings_contain(&found, path.text) == matches(pattern, path.text + strlen("/w")));
    }
}
