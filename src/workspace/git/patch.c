#include "workspace/git/patch.h"

#include "base/io.h"
#include "base/text.h"

#include <sha1.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <zlib.h>

#define MAX_TEXT ((size_t)8 << 20)
#define BYTES_PER_LINE 52

static bool is_plain(unsigned char byte)
{
    return byte > ' ' && byte < 0x7f && byte != '"' && byte != '\\';
}

static void print_name(const char *prefix, const char *path, FILE *out)
{
    const char *quote = "";

    for (const char *next = path; *next; next++)
        if (!is_plain((unsigned char)*next))
            quote = "\"";
    fprintf(out, "%s%s", quote, prefix);
    for (; *path; path++)
        if (is_plain((unsigned char)*path) || *path == ' ')
            fputc(*path, out);
        else
            fprintf(out, "\\%03o", (unsigned char)*path);
    fputs(quote, out);
}

/* Which bytes may go into a patch as they are. */
enum encoding {
    UTF_8,
    LATIN_1_TOO, /* its letters, which are controls to no terminal */
};

/* A carriage return could hide the line before it, but not if a newline follows. */
static bool is_text(struct span bytes, enum encoding encoding)
{
    if (bytes.size > MAX_TEXT)
        return false;
    while (bytes.size > 0) {
        uint32_t c;
        size_t length = character_decode(bytes.data, bytes.size, &c);
        if (length == 0 && encoding == LATIN_1_TOO && (unsigned char)bytes.data[0] >= 0xa0) {
            span_take(&bytes, 1);
            continue;
        }
        span_take(&bytes, length);
        if (length == 0 || (length > 1 && steers_display(c)) || c == 0x7f)
            return false;
        if (c < ' ' && c != '\t' && c != '\n' &&
            !(c == '\r' && bytes.size > 0 && bytes.data[0] == '\n'))
            return false;
    }
    return true;
}

static void print_blob_name(struct git_blob blob, FILE *out)
{
    char name[SHA1_DIGEST_STRING_LENGTH];
    const char *header = FORMAT(32, "blob %zu", blob.bytes.size);
    SHA1_CTX hash;

    SHA1Init(&hash);
    SHA1Update(&hash, (const uint8_t *)header, strlen(header) + 1);
    SHA1Update(&hash, (const uint8_t *)blob.bytes.data, blob.bytes.size);
    fputs(blob.mode ? SHA1End(&hash, name) : "0000000000000000000000000000000000000000", out);
}

static void print_base85_line(struct span bytes, FILE *out)
{
    static const char DIGITS[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                 "!#$%&()*+-;<=>?@^_`{|}~";

    fputc(DIGITS[9 + bytes.size], out);
    for (size_t at = 0; at < bytes.size; at += 4) {
        uint32_t group = 0;
        char digits[5];
        for (size_t i = at; i < at + 4; i++)
            group = group << 8 | (i < bytes.size ? (unsigned char)bytes.data[i] : 0U);
        for (size_t i = sizeof(digits); i-- > 0; group /= 85)
            digits[i] = DIGITS[group % 85];
        fwrite(digits, 1, sizeof(digits), out);
    }
    fputc('\n', out);
}

static int print_binary(struct span bytes, FILE *out)
{
    uLongf size = compressBound(bytes.size);
    OWNED_MEMORY char *packed = malloc(size);

    if (!packed || compress2((Bytef *)packed, &size, (const Bytef *)bytes.data, bytes.size,
                             Z_BEST_SPEED) != Z_OK)
        return -1;
    fprintf(out, "GIT binary patch\nliteral %zu\n", bytes.size);
    for (struct span rest = {packed, size}; rest.size > 0;)
        print_base85_line(span_take(&rest, MIN(rest.size, BYTES_PER_LINE)), out);
    fputc('\n', out);
    return 0;
}

static void print_header(const char *path, unsigned old, unsigned fresh, FILE *out)
{
    fputs("diff --git ", out);
    print_name("a/", path, out);
    fputc(' ', out);
    print_name("b/", path, out);
    fputc('\n', out);
    if (!old)
        fprintf(out, "new file mode %o\n", fresh);
    else if (!fresh)
        fprintf(out, "deleted file mode %o\n", old);
    else if (old != fresh)
        fprintf(out, "old mode %o\nnew mode %o\n", old, fresh);
}

static void print_file_names(const char *path, unsigned old, unsigned fresh, FILE *out)
{
    fputs("--- ", out);
    print_name(old ? "a/" : "", old ? path : "/dev/null", out);
    fputs("\n+++ ", out);
    print_name(fresh ? "b/" : "", fresh ? path : "/dev/null", out);
    fputc('\n', out);
}

static struct span take_line(struct span *rest)
{
    const char *end = memchr(rest->data, '\n', rest->size);

    return span_take(rest, end ? (size_t)(end - rest->data) + 1 : rest->size);
}

static bool ends_with_crlf(struct span line)
{
    return line.size >= 2 && memcmp(line.data + line.size - 2, "\r\n", 2) == 0;
}

static bool has_bare_newline(struct span bytes)
{
    for (size_t i = 0; i < bytes.size; i++)
        if (bytes.data[i] == '\n' && (i == 0 || bytes.data[i - 1] != '\r'))
            return true;
    return false;
}

/*
 * Under `text=auto`, `git apply` reads a file with its CRLFs turned into LFs, unless a line of the
 * patch has a CRLF. A binary patch then fails, and hunks among LF lines rewrite the other lines.
 * So a first patch replaces one CRLF line by itself, and the real one goes on from its result.
 * Git wants a line of context after it, except at the end of the file.
 */
static bool keep_line_endings(const char *path, struct git_blob old, enum encoding encoding,
                              FILE *out)
{
    struct span rest = old.bytes;
    struct span next = take_line(&rest);

    for (size_t number = 1; next.size > 0; number++) {
        struct span line = next;
        next = take_line(&rest);
        if (!ends_with_crlf(line) || !is_text(line, encoding) || !is_text(next, encoding))
            continue;
        int lines = next.size > 0 ? 2 : 1;
        print_header(path, old.mode, old.mode, out);
        print_file_names(path, old.mode, old.mode, out);
        fprintf(out, "@@ -%zu,%d +%zu,%d @@\n-%.*s+%.*s", number, lines, number, lines,
                (int)line.size, line.data, (int)line.size, line.data);
        if (next.size > 0)
            fprintf(out, " %.*s%s", (int)next.size, next.data,
                    next.data[next.size - 1] == '\n' ? "" : "\n\\ No newline at end of file\n");
        return true;
    }
    return false;
}

int git_patch_print(const char *path, struct git_blob old, struct git_blob fresh, FILE *out)
{
    bool same_bytes = old.bytes.size == fresh.bytes.size &&
                      memcmp(old.bytes.data, fresh.bytes.data, old.bytes.size) == 0;

    if (same_bytes && old.mode == fresh.mode)
        return 0;
    bool is_binary = !is_text(old.bytes, UTF_8) || !is_text(fresh.bytes, UTF_8);
    bool may_be_converted = S_ISREG(old.mode) && !memchr(old.bytes.data, '\0', old.bytes.size) &&
                            memmem(old.bytes.data, old.bytes.size, "\r\n", 2);
    /* Git would bring back a file that is deleted after a first patch, so that needs its lines. */
    if (may_be_converted && !fresh.mode)
        is_binary = !is_text(old.bytes, LATIN_1_TOO);
    else if (may_be_converted && (is_binary || same_bytes || has_bare_newline(old.bytes)) &&
             !keep_line_endings(path, old, UTF_8, out))
        keep_line_endings(path, old, LATIN_1_TOO, out);
    print_header(path, old.mode, fresh.mode, out);
    if (same_bytes && old.mode && fresh.mode)
        return 0;
    fputs("index ", out);
    print_blob_name(old, out);
    fputs("..", out);
    print_blob_name(fresh, out);
    if (old.mode == fresh.mode)
        fprintf(out, " %o", old.mode);
    fputc('\n', out);
    if (same_bytes)
        return 0;
    if (is_binary)
        return print_binary(fresh.bytes, out);
    print_file_names(path, old.mode, fresh.mode, out);
    return git_patch_print_hunks(old.bytes, fresh.bytes, out);
}
