/* Two files, split at the first 0xff: hunks lead from one to the other, and no escape gets out. */
#include "fuzz.h"

#include "base/io.h"
#include "workspace/git/patch.h"

/* Copies the line of `old` at its front to `out`, if there is an `out`. */
static void pass_line(struct span *old, FILE *out)
{
    struct span line = span_take_until(old, "\n");
    bool is_ended = span_take_prefix_nocase(old, "\n");

    if (out)
        fwrite(line.data, 1, line.size + is_ended, out);
}

static void apply_hunks(struct span old, const char *patch, FILE *out)
{
    size_t line = 1;

    for (const char *end; (end = strchr(patch, '\n')); patch = end + 1) {
        if (*patch == '@')
            for (size_t start = strtoul(patch + 4, NULL, 10); line < start; line++)
                pass_line(&old, out);
        if (*patch == '+')
            fwrite(patch + 1, 1, (size_t)(end - patch) - (end[1] == '\\'), out);
        if (*patch == ' ' || *patch == '-') {
            pass_line(&old, *patch == ' ' ? out : NULL);
            line++;
        }
    }
    fwrite(old.data, 1, old.size, out);
}

static void check_hunks(const char *patch, struct span old, struct span fresh)
{
    const char *hunks = strstr(patch, "\n+++ b/file\n");
    OWNED_MEMORY char *result = NULL;
    size_t size = 0;

    if (!hunks)
        return;
    FILE *out = open_memstream(&result, &size);
    REQUIRE(out);
    apply_hunks(old, strchr(hunks + 1, '\n') + 1, out);
    REQUIRE(fclose(out) == 0);
    REQUIRE(size == fresh.size && fuzz_agree((struct span){result, size}, fresh));
}

void fuzz(struct span input)
{
    const char *mark = input.size ? memchr(input.data, 0xff, input.size) : NULL;
    OWNED_MEMORY char *patch = NULL;
    size_t size = 0;

    if (!mark)
        return;
    struct git_blob old = {0100644, span_take(&input, (size_t)(mark - input.data))};
    struct git_blob fresh = {0100644, {input.data + 1, input.size - 1}};
    FILE *out = open_memstream(&patch, &size);
    REQUIRE(out && git_patch_print("file", old, fresh, out) == 0 && fclose(out) == 0);
    REQUIRE(strlen(patch) == size && !strchr(patch, '\033') && !strstr(patch, "\xc2\x9b"));
    /* Where there are two patches, the first changes nothing. */
    char *second = strstr(patch, "\ndiff --git ");
    check_hunks(second ? second : patch, old.bytes, fresh.bytes);
    if (second) {
        second[1] = '\0';
        check_hunks(patch, old.bytes, old.bytes);
    }
}
