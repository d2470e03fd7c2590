/* Whatever a subverted helper reports, the log holds only redacted text, once for each target. */
#include "fuzz.h"

#include "runtime/access_log.h"

#include <string.h>

void fuzz(struct span input)
{
    static struct entry entries[] = {
        {ENTRY_BIND, "/etc", .reason = "read"},
        {ENTRY_MASK, "/etc/a", .reason = "denied"},
        {ENTRY_PROTECT, "/etc/b", .reason = "protected"},
        {ENTRY_TMPFS, "/tmp", "private", .writable = true},
    };
    static const char *secrets[] = {"secret"};
    const struct plan plan = {.entries = entries, COUNT_OF(entries), .secrets = {secrets, 1}};
    SCOPED(access_log_release) struct access_log log = {0};
    struct helper_report report;

    if (report_parse(input, &report) < 0)
        return;
    REQUIRE(report.detail + strlen(report.detail) + 1 == input.data + input.size);
    if (report.header.kind >= HELPER_READY)
        return;
    static struct events events;
    struct event_cursor cursor = {events.count};
    access_log_add(&log, &plan, &report, (struct audience){0});
    access_log_add(&log, &plan, &report, (struct audience){&events, 1});
    const char *line = events_next(&events, &cursor);
    OWNED_JSON json_t *event = line ? json_loads(line, 0, NULL) : NULL;
    REQUIRE(!line || (strlen(line) < EVENT_MAX_SIZE && json_object_get(event, "target")));
    events_release(&events);
    REQUIRE(log.count == 0 || (log.count == 1 && log.items[0].count == 2));
    REQUIRE(log.count == 0 ||
            !(strstr(log.items[0].target, "secret") || strstr(log.items[0].hint, "secret")));
}
