#include "runtime/capture.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define LEAST_CAPACITY ((size_t)256)
#define BATCH ((size_t)64 << 10)

int capture_init(struct capture *capture, size_t most, const struct strings *secrets)
{
    *capture = (struct capture){malloc(LEAST_CAPACITY), .most = most, .capacity = LEAST_CAPACITY,
                                .secrets = secrets};
    if (secrets->count == 0)
        return capture->data ? 0 : -1;
    for (size_t i = 0; i < secrets->count; i++)
        capture->overlap = MAX(capture->overlap, strlen(secrets->items[i]) - 1);
    capture->waiting = malloc(capture->overlap + BATCH);
    capture->redacted = malloc(capture->overlap + BATCH);
    return capture->data && capture->waiting && capture->redacted ? 0 : -1;
}

/* If memory runs out, less is kept, and the result counts the rest as omitted. */
static void make_room(struct capture *capture, size_t size)
{
    if (capture->capacity >= MIN(capture->most, capture->total + size))
        return;
    size_t capacity = MIN(capture->most, 2 * (capture->total + size));
    char *data = realloc(capture->data, capacity);
    if (data) {
        capture->data = data;
        capture->capacity = capacity;
    } else {
        capture->most = capture->capacity;
    }
}

/* Where in `data` the next byte goes. */
static size_t find_next(const struct capture *capture)
{
    size_t half = capture->most / 2;

    return capture->total < half ? capture->total
                                 : half + (capture->total - half) % (capture->most - half);
}

static void keep(struct capture *capture, const char *data, size_t size)
{
    make_room(capture, size);
    while (size > 0) {
        size_t at = find_next(capture);
        size_t part = MIN(size, capture->most - at);
        memcpy(capture->data + at, data, part);
        capture->total += part;
        data += part;
        size -= part;
    }
}

/* Searches the untouched bytes, so that secrets which overlap are each found. */
static void redact(struct capture *capture, const char *secret)
{
    const char *end = capture->waiting + capture->waiting_size;
    size_t length = strlen(secret);

    for (const char *at = capture->waiting; (at = memmem(at, (size_t)(end - at), secret, length));
         at++)
        memset(capture->redacted + (at - capture->waiting), '*', length);
}

static void add_batch(struct capture *capture, const char *data, size_t size)
{
    memcpy(capture->waiting + capture->waiting_size, data, size);
    memcpy(capture->redacted + capture->waiting_size, data, size);
    capture->waiting_size += size;
    for (size_t i = 0; i < capture->secrets->count; i++)
        redact(capture, capture->secrets->items[i]);

    size_t settled = capture->waiting_size - MIN(capture->waiting_size, capture->overlap);
    keep(capture, capture->redacted, settled);
    capture->waiting_size -= settled;
    memmove(capture->waiting, capture->waiting + settled, capture->waiting_size);
    memmove(capture->redacted, capture->redacted + settled, capture->waiting_size);
}

void capture_add(struct capture *capture, const char *data, size_t size)
{
    if (!capture->waiting)
        keep(capture, data, size);
    else
        for (size_t at = 0; at < size; at += BATCH)
            add_batch(capture, data + at, MIN(size - at, BATCH));
}

static void reverse(char *data, size_t size)
{
    for (size_t i = 0; i < size / 2; i++) {
        char byte = data[i];
        data[i] = data[size - 1 - i];
        data[size - 1 - i] = byte;
    }
}

static bool continues_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* Widens the gap to whole characters, so that cutting text leaves text. */
static void close_gap(struct capture *capture)
{
    size_t half = capture->most / 2;
    size_t head = half;
    size_t tail = half;

    for (size_t back = 1; back <= MIN(half, 3); back++) {
        unsigned char lead = (unsigned char)capture->data[half - back];
        if (lead >= 0xc0 && back < (lead >= 0xf0 ? 4U : lead >= 0xe0 ? 3U : 2U))
            head = half - back;
        if (!continues_character((char)lead))
            break;
    }
    while (tail < MIN(half + 3, capture->most) && continues_character(capture->data[tail]))
        tail++;
    memmove(capture->data + head, capture->data + tail, capture->most - tail);
    capture->size = head + capture->most - tail;
}

void capture_finish(struct capture *capture)
{
    keep(capture, capture->redacted, capture->waiting_size);
    capture->waiting_size = 0;
    capture->size = MIN(capture->total, capture->most);
    if (capture->total > capture->most) {
        /* Three reversals rotate the ring's oldest byte to its front. */
        size_t half = capture->most / 2;
        size_t oldest = find_next(capture);
        reverse(capture->data + half, oldest - half);
        reverse(capture->data + oldest, capture->most - oldest);
        reverse(capture->data + half, capture->most - half);
        close_gap(capture);
    }
    capture->omitted = capture->total - capture->size;
}

void capture_release(struct capture *capture)
{
    free(capture->data);
    free(capture->waiting);
    free(capture->redacted);
    *capture = (struct capture){0};
}
