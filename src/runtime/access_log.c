#include "runtime/access_log.h"

#include "base/io.h"
#include "base/text.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#define SLOTS (1U << 19)
#define TEXT_SIZE ((size_t)48 << 20)

struct record {
    uint32_t kind;
    uint32_t count;
    uint32_t target; /* offsets in `text` */
    uint32_t hint;
};

struct logbook {
    uint32_t count;
    uint32_t denial_count;
    uint32_t denials_omitted;
    uint32_t uses_omitted;
    uint32_t text_used;
    struct record records[TRACE_MAX_SIGHTINGS];
    uint32_t slots[SLOTS]; /* a hash table of record numbers, counted from 1 */
    char text[TEXT_SIZE];
};

bool sighting_is_denial(enum sighting_kind kind)
{
    return kind <= DENIED_SYSCALL;
}

const char *sighting_kind_name(enum sighting_kind kind)
{
    if (kind == DENIED_SYSCALL)
        return "syscall";
    return kind == DENIED_WRITE || kind == USED_WRITE ? "write" : "read";
}

struct logbook *logbook_new(void)
{
    return shared_alloc(sizeof(struct logbook));
}

void logbook_free(struct logbook *logbook)
{
    if (logbook)
        munmap(logbook, sizeof(*logbook));
}

/* The slot that has this sighting, or the empty one where it belongs. */
static uint32_t *find_slot(struct logbook *logbook, enum sighting_kind kind, const char *target)
{
    for (uint32_t hash = text_hash(target) + kind;; hash++) {
        uint32_t *slot = &logbook->slots[hash % SLOTS];
        const struct record *record = *slot ? &logbook->records[*slot - 1] : NULL;
        if (!record ||
            (record->kind == kind && strcmp(logbook->text + record->target, target) == 0))
            return slot;
    }
}

static uint32_t keep_text(struct logbook *logbook, const char *text)
{
    uint32_t start = logbook->text_used;
    size_t size = strlen(text) + 1;

    memcpy(logbook->text + start, text, size);
    logbook->text_used += (uint32_t)size;
    return start;
}

static void count_one(uint32_t *count)
{
    *count += *count < UINT32_MAX;
}

void logbook_record(struct logbook *logbook, enum sighting_kind kind, const char *target,
                    const char *hint)
{
    uint32_t *slot = find_slot(logbook, kind, target);
    bool is_denial = sighting_is_denial(kind);

    if (*slot) {
        count_one(&logbook->records[*slot - 1].count);
    } else if (logbook->count == TRACE_MAX_SIGHTINGS ||
               (is_denial && logbook->denial_count == TRACE_MAX_DENIALS) ||
               strlen(target) + strlen(hint) + 2 > TEXT_SIZE - logbook->text_used) {
        count_one(is_denial ? &logbook->denials_omitted : &logbook->uses_omitted);
    } else {
        struct record *record = &logbook->records[logbook->count];
        *record = (struct record){kind, 1, .target = keep_text(logbook, target)};
        record->hint = keep_text(logbook, hint);
        logbook->denial_count += is_denial;
        *slot = ++logbook->count;
    }
}

static const char *read_text_at(const struct logbook *logbook, uint32_t start,
                                const struct strings *secrets, struct arena *arena)
{
    size_t at = MIN(start, TEXT_SIZE - 1);
    int longest = (int)MIN(TEXT_SIZE - at, (size_t)2 * PATH_MAX);
    char *text = arena_format(arena, "%.*s", longest, logbook->text + at);

    if (text)
        text_redact(text, secrets);
    return text;
}

int logbook_read(const struct logbook *logbook, const struct strings *secrets, struct arena *arena,
                 struct sightings *sightings)
{
    size_t count = MIN(logbook->count, TRACE_MAX_SIGHTINGS);

    *sightings = (struct sightings){arena_alloc(arena, count + 1, sizeof(struct sighting)), 0,
                                    logbook->denials_omitted, logbook->uses_omitted};
    for (size_t i = 0; sightings->items && i < count; i++) {
        const struct record *record = &logbook->records[i];
        struct sighting sighting = {record->kind % SIGHTING_KIND_COUNT, record->count,
                                    read_text_at(logbook, record->target, secrets, arena),
                                    read_text_at(logbook, record->hint, secrets, arena)};
        if (!sighting.target || !sighting.hint)
            return -1;
        sightings->items[sightings->count++] = sighting;
    }
    return sightings->items ? 0 : -1;
}
