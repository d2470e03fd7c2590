#include "frontend/cli/cli.h"

#include "base/json.h"
#include "base/text.h"

#include <string.h>

#define WIDTH 78

static void print_section(const char *title, const char *text, const char *end)
{
    size_t column = 0;

    puts(title);
    while (*text) {
        size_t length = strcspn(text, " ");
        if (column > 0 && column + 1 + length > WIDTH) {
            putchar('\n');
            column = 0;
        }
        column += (size_t)printf("%s%.*s", column ? " " : "  ", (int)length, text);
        text += length + strspn(text + length, " ");
    }
    fputs(end, stdout);
}

static void print_code(const struct code_info *info)
{
    print_section(info->name, info->meaning, "\n\n");
    print_section("What triggers it", info->trigger, "\n\n");
    print_section("Where people meet it", info->where, "\n\n");
    print_section("What to do", info->remedy, "\n\n");
    printf("Before\n  %s\nAfter\n  %s\n", info->before, info->after);
}

static json_t *code_to_json(const struct code_info *info)
{
    return json_pack("{ss ss ss ss ss ss ss}", "code", info->name, "meaning", info->meaning,
                     "trigger", info->trigger, "where", info->where, "remedy", info->remedy,
                     "before", info->before, "after", info->after);
}

static json_t *list_to_json(void)
{
    OWNED_JSON json_t *list = json_array();

    for (enum error_code code = E_NONE + 1; code < ERROR_CODE_COUNT; code++)
        if (json_array_append_new(list, code_to_json(code_info(code))) < 0)
            return NULL;
    return json_pack("{si sO}", "version", 1, "errors", list);
}

static int unknown_code(const char *word, bool json)
{
    struct suggestion nearest = {.word = word};
    struct error err;

    for (enum error_code code = E_NONE + 1; code < ERROR_CODE_COUNT; code++)
        suggestion_offer(&nearest, code_info(code)->name);
    error_set(&err, E_USAGE, "there is no error code \"%s\"; the nearest is %s", word,
              nearest.best);
    error_set_hint(&err, "`pinfold explain` lists them all");
    return cli_refuse(&err, json);
}

int explain_main(char **argv)
{
    const char *name = NULL;
    const char *stray = NULL;
    bool json = false;
    struct error err;

    for (int i = 2; argv[i]; i++) {
        if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0) {
            puts("Usage: pinfold explain [CODE] [--json]\n\n"
                 "Gives the cause and the remedies of an error code. Without one, lists them.");
            return cli_finish_output(false);
        }
        if (strcmp(argv[i], "--json") == 0)
            json = true;
        else
            *(name || argv[i][0] == '-' ? &stray : &name) = argv[i];
    }
    if (stray) {
        error_set(&err, E_USAGE, "unexpected word \"%s\"", stray);
        error_set_hint(&err, "pinfold explain [CODE] [--json]");
        return cli_refuse(&err, json);
    }

    enum error_code code = name ? code_from_name(name) : E_NONE;
    if (name && code == E_NONE)
        return unknown_code(name, json);
    if (json)
        return cli_print_json(name ? code_to_json(code_info(code)) : list_to_json(), 0);
    if (name)
        print_code(code_info(code));
    else
        for (code = E_NONE + 1; code < ERROR_CODE_COUNT; code++)
            print_section(code_info(code)->name, code_info(code)->meaning, "\n");
    return cli_finish_output(false);
}
