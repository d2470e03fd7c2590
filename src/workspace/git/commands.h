/* Where git's files hold commands for it to run. */
#pragma once

#include "workspace/git/config.h"

/* The command line that a setting holds, or NULL if it is of another kind. */
const char *git_setting_command(const struct git_setting *setting);

/* A word of a command line that may be a file's name. */
struct command_word {
    char text[4096];
    bool is_run; /* it is the program, or an interpreter's script, and not just an argument */
};

struct command_line {
    struct span rest;
    bool obeys_quotes; /* without, it also finds the words in `sh -c '...'` */
    bool is_in_arguments;
};

/* No shell: it takes what follows $HOME/ as ~/, and what follows another expansion as relative. */
bool command_line_next(struct command_line *line, struct command_word *word);

/* In a git directory: the state of an unfinished operation, which --continue obeys. */
extern const char *const GIT_OPERATION_FILES[];
#define GIT_OPERATION_MAX_SIZE ((size_t)16 << 20)

/* Whether the one of those at `path` makes git run a command, if it has this content. */
bool git_operation_runs_command(const char *path, struct span content);

/* The same for any `path`, which is `name` in `dir`. True if such a file cannot be read. */
bool git_operation_file_runs_command(const char *path, int dir, const char *name);
