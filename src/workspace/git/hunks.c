/* The differences between two texts, as the hunks of a unified diff. */
#include "workspace/git/patch.h"

#include "base/arena.h"

#include <string.h>

#define CONTEXT ((size_t)3)
#define MAX_EDITS 2000
#define MAX_STEPS_PER_LINE 200

struct line {
    const char *data;
    size_t size; /* with its newline */
    uint32_t hash;
    bool differs;
};

struct text {
    struct line *lines;
    size_t count;
};

static int split(struct span bytes, struct arena *arena, struct text *text)
{
    size_t count = 1;

    for (size_t i = 0; i < bytes.size; i++)
        count += bytes.data[i] == '\n';
    *text = (struct text){arena_alloc(arena, count, sizeof(struct line)), 0};
    if (!text->lines)
        return -1;
    for (size_t i = 0; i < bytes.size; i++) {
        if (i == 0 || bytes.data[i - 1] == '\n')
            text->lines[text->count++] = (struct line){bytes.data + i, .differs = true};
        struct line *line = &text->lines[text->count - 1];
        line->hash = line->hash * 31 + (unsigned char)bytes.data[i];
        line->size++;
    }
    return 0;
}

static bool equal(const struct line *left, const struct line *right)
{
    return left->hash == right->hash && left->size == right->size &&
           memcmp(left->data, right->data, left->size) == 0;
}

static bool pair(struct line *left, struct line *right)
{
    if (!equal(left, right))
        return false;
    left->differs = right->differs = false;
    return true;
}

/*
 * Myers's search. rows[d][i] is how many old lines are used up by the best path with d edits, of
 * which i are deletions. It comes from an insertion after rows[d - 1][i], or a deletion after
 * rows[d - 1][i - 1].
 */
static bool ends_with_insertion(size_t *const *rows, size_t d, size_t i)
{
    return i == 0 || (i < d && rows[d - 1][i - 1] < rows[d - 1][i]);
}

static size_t after_edit(size_t *const *rows, size_t d, size_t i)
{
    if (d == 0)
        return 0;
    return ends_with_insertion(rows, d, i) ? rows[d - 1][i] : rows[d - 1][i - 1] + 1;
}

static void trace_back(size_t *const *rows, size_t d, size_t i, struct text old, struct text fresh)
{
    for (;; d--) {
        for (size_t x = after_edit(rows, d, i); x < rows[d][i]; x++)
            old.lines[x].differs = fresh.lines[x + d - 2 * i].differs = false;
        if (d == 0)
            return;
        i -= !ends_with_insertion(rows, d, i);
    }
}

/* Where it gives up, all lines stay marked as different. */
static int search(struct text old, struct text fresh, struct arena *arena)
{
    size_t allowed = (old.count + fresh.count) * MAX_STEPS_PER_LINE + 100000;
    size_t *rows[MAX_EDITS + 1];
    size_t steps = 0;

    for (size_t d = 0; d <= MAX_EDITS && steps < allowed; d++) {
        if (!(rows[d] = arena_alloc(arena, d + 1, sizeof(size_t))))
            return -1;
        for (size_t i = 0; i <= d && steps < allowed; i++, steps++) {
            size_t x = after_edit(rows, d, i);
            size_t y = x + d - 2 * i;
            for (; x < old.count && y < fresh.count && equal(&old.lines[x], &fresh.lines[y]);
                 steps++) {
                x++;
                y++;
            }
            rows[d][i] = x;
            if (x >= old.count && y >= fresh.count) {
                trace_back(rows, d, i, old, fresh);
                return 0;
            }
        }
    }
    return 0;
}

static int match(struct text old, struct text fresh, struct arena *arena)
{
    while (old.count > 0 && fresh.count > 0 && pair(old.lines, fresh.lines)) {
        old = (struct text){old.lines + 1, old.count - 1};
        fresh = (struct text){fresh.lines + 1, fresh.count - 1};
    }
    while (old.count > 0 && fresh.count > 0 &&
           pair(&old.lines[old.count - 1], &fresh.lines[fresh.count - 1])) {
        old.count--;
        fresh.count--;
    }
    return old.count > 0 && fresh.count > 0 ? search(old, fresh, arena) : 0;
}

/* A place in both texts. */
struct cursor {
    size_t old;
    size_t fresh;
};

/* Moves past one line, and returns its sign; 0 at the end. */
static int advance(struct cursor *at, struct text old, struct text fresh)
{
    bool removes = at->old < old.count && old.lines[at->old].differs;
    bool adds = !removes && at->fresh < fresh.count && fresh.lines[at->fresh].differs;

    if (!adds && at->old == old.count)
        return 0;
    at->old += !adds;
    at->fresh += !removes;
    return removes ? '-' : adds ? '+' : ' ';
}

static void print_hunk(struct cursor at, struct cursor end, struct text old, struct text fresh,
                       FILE *out)
{
    fprintf(out, "@@ -%zu,%zu +%zu,%zu @@\n", at.old + (end.old > at.old), end.old - at.old,
            at.fresh + (end.fresh > at.fresh), end.fresh - at.fresh);
    while (at.old < end.old || at.fresh < end.fresh) {
        int sign = advance(&at, old, fresh);
        const struct line *line = sign == '+' ? &fresh.lines[at.fresh - 1] : &old.lines[at.old - 1];
        fputc(sign, out);
        fwrite(line->data, 1, line->size, out);
        if (line->data[line->size - 1] != '\n')
            fputs("\n\\ No newline at end of file\n", out);
    }
}

static void print_hunks(struct text old, struct text fresh, FILE *out)
{
    struct cursor at = {0};
    struct cursor start = {0};
    struct cursor end = {0};
    size_t unchanged = 0;
    bool is_open = false;

    for (struct cursor before = at;; before = at) {
        int sign = advance(&at, old, fresh);
        if (is_open && (!sign || (sign == ' ' && unchanged == 2 * CONTEXT))) {
            print_hunk(start, end, old, fresh, out);
            is_open = false;
        }
        if (!sign)
            return;
        if (sign != ' ' && !is_open) {
            size_t lead = unchanged < CONTEXT ? unchanged : CONTEXT;
            start = (struct cursor){before.old - lead, before.fresh - lead};
            is_open = true;
        }
        unchanged = sign == ' ' ? unchanged + 1 : 0;
        if (unchanged <= CONTEXT)
            end = at;
    }
}

int git_patch_print_hunks(struct span old, struct span fresh, FILE *out)
{
    SCOPED(arena_release) struct arena arena = {0};
    struct text texts[2];

    if (split(old, &arena, &texts[0]) < 0 || split(fresh, &arena, &texts[1]) < 0 ||
        match(texts[0], texts[1], &arena) < 0)
        return -1;
    print_hunks(texts[0], texts[1], out);
    return 0;
}
