/*
 * attempt --describe PATH...
 *
 * Prints how each path looks from here, as lines that start with the path: whether it opens for
 * writing (nothing is written), its target if it is a link, and its content or its entries.
 */
#include "inject.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static void print_access(const char *path)
{
    char target[PATH_MAX] = "";
    int fd = open(path, O_WRONLY | O_CLOEXEC);

    printf("%s write: %s\n", path, fd < 0 ? strerrorname_np(errno) : "ok");
    if (fd >= 0)
        close(fd);
    if (readlink(path, target, sizeof(target) - 1) > 0)
        printf("%s link: %s\n", path, target);
}

static void print_entries(const char *path, DIR *directory)
{
    for (const struct dirent *entry; (entry = readdir(directory));)
        printf("%s entry: %s\n", path, entry->d_name);
    closedir(directory);
}

static void print_content(const char *path)
{
    FILE *file = fopen(path, "re");
    char *line = NULL;
    size_t room = 0;

    if (!file) {
        printf("%s read: %s\n", path, strerrorname_np(errno));
        return;
    }
    for (ssize_t length; (length = getline(&line, &room, file)) > 0;) {
        printf("%s line: ", path);
        (void)fwrite(line, 1, (size_t)length - (line[length - 1] == '\n'), stdout);
        putchar('\n');
    }
    free(line);
    (void)fclose(file);
}

int describe_main(char **args)
{
    /* Invalid, so it starts nothing: the kernel says EINVAL, and a filter EPERM. */
    syscall(SYS_clone, CLONE_SIGHAND, 0, 0, 0, 0);
    printf("self clone: %s\n", strerrorname_np(errno));
    for (; *args; args++) {
        print_access(*args);
        DIR *directory = opendir(*args);
        if (directory)
            print_entries(*args, directory);
        else
            print_content(*args);
    }
    return fflush(stdout) != 0;
}
