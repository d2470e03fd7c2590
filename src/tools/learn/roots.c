/* Collapses the needed paths to the directories that a person would have named. */
#include "tools/learn/learner.h"

#include "base/path.h"
#include "base/path_set.h"
#include "base/text.h"
#include "workspace/protected_names.h"

#include <stdlib.h>
#include <string.h>

/* A directory with both names of a row is one whole: a venv, conda, a repository, a prefix. */
static const char *const ROOT_MARKERS[][2] = {
    {"pyvenv.cfg"}, {"conda-meta"}, {".git"}, {"bin", "lib"}, {"include", "lib"},
};

/* Each directory in these belongs to one program. */
static const char *const PARENTS[] = {"/etc", "/opt", NULL};
static const char *const PARENTS_IN_HOME[] = {".config", ".local/share", NULL};

static bool belongs_to_one_program(const struct learner *learner, const char *directory)
{
    char *parent = FORMAT(PATH_MAX, "%s", directory);
    path_cut_name(parent);
    const char *in_home = learner_below_home(learner, parent);
    return names_contain(PARENTS, parent) || (in_home && names_contain(PARENTS_IN_HOME, in_home));
}

static bool is_root(const struct learner *learner, const char *directory)
{
    struct directory candidate = {learner->host, directory};

    /* Packages find each other through the outermost. */
    if (strstr(directory, "/node_modules/"))
        return false;
    for (size_t i = 0; i < COUNT_OF(ROOT_MARKERS); i++)
        if (directory_has(&candidate, ROOT_MARKERS[i][0]) &&
            (!ROOT_MARKERS[i][1] || directory_has(&candidate, ROOT_MARKERS[i][1])))
            return true;
    return strcmp(path_name(directory), "node_modules") == 0 ||
           belongs_to_one_program(learner, directory);
}

/* Finds the innermost root at or above `directory` that may be proposed. */
static bool find_root(const struct learner *learner, const char *directory, char root[PATH_MAX])
{
    snprintf(root, PATH_MAX, "%s", directory);
    for (; !learner_why_not_read(learner, root); path_cut_name(root))
        if (is_root(learner, root))
            return true;
    return false;
}

/* `files` lie in one directory. */
static int add_files(struct learner *learner, const char *const *files, size_t count)
{
    char root[PATH_MAX];

    char *directory = FORMAT(PATH_MAX, "%s", files[0]);
    path_cut_name(directory);
    if (find_root(learner, directory, root))
        return learner_add(learner, &learner->reads, root);
    /* A directory above the workspace holds the user's other projects. */
    if (count > 1 && !learner_why_not_read(learner, directory) &&
        !path_within(learner->base->workspace, directory))
        return learner_add(learner, &learner->reads, directory);
    for (size_t i = 0; i < count; i++)
        if (learner_add(learner, &learner->reads, files[i]) < 0)
            return -1;
    return 0;
}

static int compare_directories(const void *left, const void *right)
{
    const char *a = *(const char *const *)left;
    const char *b = *(const char *const *)right;
    size_t a_length = (size_t)(path_name(a) - a);
    size_t b_length = (size_t)(path_name(b) - b);

    if (a_length != b_length)
        return a_length < b_length ? -1 : 1;
    return memcmp(a, b, a_length);
}

static int collapse_files(struct learner *learner)
{
    struct strings *files = &learner->files;

    if (files->count == 0)
        return 0;
    paths_sort_unique(files);
    qsort((void *)files->items, files->count, sizeof(*files->items), compare_directories);
    for (size_t first = 0, end = 0; first < files->count; first = end) {
        while (end < files->count && compare_directories((const void *)&files->items[first],
                                                         (const void *)&files->items[end]) == 0)
            end++;
        if (add_files(learner, files->items + first, end - first) < 0)
            return -1;
    }
    return 0;
}

/* Writes are never widened. */
static int reduce_writes(struct learner *learner)
{
    struct strings *reads = &learner->reads;
    size_t kept = 0;

    for (size_t i = 0; i < learner->private_writes.count; i++) {
        const char *path = learner->private_writes.items[i];
        if (path_set_find(reads, path) && learner_add(learner, &learner->writes, path) < 0)
            return -1;
    }
    path_set_reduce(&learner->writes);
    for (size_t i = 0; i < reads->count; i++)
        if (!path_set_find(&learner->writes, reads->items[i]))
            reads->items[kept++] = reads->items[i];
    reads->count = kept;
    return 0;
}

int learn_roots(struct learner *learner)
{
    paths_sort_unique(&learner->directories);
    for (size_t i = 0; i < learner->directories.count; i++) {
        const char *path = learner->directories.items[i];
        char root[PATH_MAX];
        if (learner_add(learner, &learner->reads, find_root(learner, path, root) ? root : path) < 0)
            return -1;
    }
    if (collapse_files(learner) < 0)
        return -1;
    path_set_reduce(&learner->reads);
    return reduce_writes(learner);
}
