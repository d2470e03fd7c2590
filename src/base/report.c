#include "base/report.h"

#include "base/message.h"

#include <string.h>

static char *put_text(char *end, const char *text)
{
    end = mempcpy(end, text, strnlen(text, REPORT_MAX_TEXT - 1));
    *end = '\0';
    return end + 1;
}

int report_send_on(int socket, struct report_header header, const char *target, const char *detail,
                   int flags)
{
    char bytes[REPORT_MAX_SIZE];
    const char *end = put_text(put_text(mempcpy(bytes, &header, sizeof(header)), target), detail);

    return message_send(socket, bytes, (size_t)(end - bytes), NULL, flags);
}

void report_send(struct report_header header, const char *target, const char *detail)
{
    (void)!report_send_on(HELPER_FD, header, target, detail, 0);
}

static const char *take_text(struct span *bytes)
{
    const char *end = memchr(bytes->data, '\0', bytes->size);

    return end ? span_take(bytes, (size_t)(end - bytes->data) + 1).data : NULL;
}

int report_parse(struct span bytes, struct helper_report *report)
{
    if (bytes.size < sizeof(report->header))
        return -1;
    memcpy(&report->header, span_take(&bytes, sizeof(report->header)).data, sizeof(report->header));
    if (!(report->target = take_text(&bytes)) || !(report->detail = take_text(&bytes)))
        return -1;
    return bytes.size == 0 && report->header.kind < REPORT_KIND_COUNT ? 0 : -1;
}
