/* Commands in git's files: each word uses up input, and a todo that ends in an exec is found out.
 */
#include "fuzz.h"

#include "workspace/git/commands.h"

#include <string.h>

void fuzz(struct span input)
{
    static const char EXEC[] = "\n exec true\n";
    struct command_word word;

    for (int pass = 0; pass < 2; pass++) {
        struct command_line line = {input, .obeys_quotes = pass == 0};
        for (size_t before = input.size; command_line_next(&line, &word); before = line.rest.size)
            REQUIRE(line.rest.size < before && word.text[0] && strlen(word.text) <= input.size + 1);
    }
    struct buffer todo = {0};
    if (buffer_add(&todo, input) == 0 && buffer_add(&todo, span_of(EXEC)) == 0)
        REQUIRE(git_operation_runs_command(GIT_OPERATION_FILES[0], buffer_span(&todo)));
    buffer_clear(&todo);
}
