#include "runtime/capture.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define HALF (CAPTURE_SIZE / 2)
#define BATCH ((size_t)64 << 10)

int capture_init(struct capture *capture, const struct strings *secrets)
{
    *capture = (struct capture){.data = malloc(CAPTURE_SIZE), .secrets = secrets};
    if (secrets->count == 0)
        return capture->data ? 0 : -1;
    for (size_t i = 0; i < secrets->count; i++)
        capture->overlap = MAX(capture->overlap, strlen(secrets->items[i]) - 1);
    capture->waiting = malloc(capture->overlap + BATCH);
    capture->redacted = malloc(capture->overlap + BATCH);
    return capture->data && capture->waiting && capture->redacted ? 0 : -1;
}

static void keep(struct capture *capture, const char *data, size_t size)
{
    while (size > 0) {
        size_t at = capture->total < HALF ? capture->total : HALF + capture->total % HALF;
        size_t part = MIN(size, CAPTURE_SIZE - at);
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
    size_t head = HALF;
    size_t tail = HALF;
    size_t last = HALF - 1;

    while (last > HALF - 4 && continues_character(capture->data[last]))
        last--;
    unsigned char lead = (unsigned char)capture->data[last];
    if (lead >= 0xc0 && HALF - last < (lead >= 0xf0 ? 4U : lead >= 0xe0 ? 3U : 2U))
        head = last;
    while (tail < HALF + 3 && continues_character(capture->data[tail]))
        tail++;
    memmove(capture->data + head, capture->data + tail, CAPTURE_SIZE - tail);
    capture->size = head + CAPTURE_SIZE - tail;
}

void capture_finish(struct capture *capture)
{
    keep(capture, capture->redacted, capture->waiting_size);
    capture->waiting_size = 0;
    capture->size = MIN(capture->total, CAPTURE_SIZE);
    if (capture->total > CAPTURE_SIZE) {
        /* Three reversals rotate the ring's oldest byte to its front. */
        size_t oldest = capture->total % HALF;
        reverse(capture->data + HALF, oldest);
        reverse(capture->data + HALF + oldest, HALF - oldest);
        reverse(capture->data + HALF, HALF);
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
