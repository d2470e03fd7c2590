#pragma once

/* Both take the words after the option, and return the exit status. */
int inject_main(char **args);
int landlock_main(char **args);
int describe_main(char **args);
