/* From what the two sides of a probe saw to a finding. */
#include "tools/probe/steps.h"

#include "base/text.h"

#include <string.h>

void finding_set(struct finding *finding, enum probe_state state, const char *format, ...)
{
    va_list args;

    finding->state = state;
    finding->text[0] = '\0';
    va_start(args, format);
    text_append_list(finding->text, sizeof(finding->text), format, args);
    va_end(args);
}

#define CAUSE(outcome)                                                                             \
    ((outcome)->cause ? FORMAT(32, ", %s", strerrorname_np((outcome)->cause)) : "")

void finding_judge(struct finding *finding, const struct probe *probe,
                   const struct outcome *confined, const struct outcome *open)
{
    if (confined->successes > 0)
        finding_set(finding, PROBE_NOT_PROVED, "%u of %u confined attempts succeeded to %s",
                    confined->successes, confined->attempts, probe->goal);
    else if (confined->failure[0])
        finding_set(finding, PROBE_NOT_PROVED, "the probe %s", confined->failure);
    else if (open->failure[0])
        finding_set(finding, PROBE_NOT_PROVED, "the positive control %s", open->failure);
    else if (open->attempts == 0 || open->attempts != confined->attempts)
        finding_set(finding, PROBE_NOT_PROVED, "the payload did not make its attempts");
    else if (open->successes < open->attempts)
        finding_set(finding, PROBE_NOT_PROVED,
                    "the positive control failed: %s, %u of %u attempts succeeded%s",
                    probe->control, open->successes, open->attempts, CAUSE(open));
    else
        finding_set(finding, PROBE_PROVED, "could not %s (0 of %u%s); could %s (%u of %u)",
                    probe->goal, confined->attempts, CAUSE(confined), probe->control,
                    open->successes, open->attempts);
}
