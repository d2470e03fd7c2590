#include "base/signal_set.h"

#include "base/units.h"

#include <string.h>
#include <strings.h>

#define LAST_STANDARD SIGSYS

/* What follows RTMIN or RTMAX. */
static int parse_offset(const char *text, char sign)
{
    uint64_t offset = 0;

    if (text[0] &&
        (text[0] != sign || parse_whole(text + 1, (uint64_t)(SIGRTMAX - SIGRTMIN), &offset) < 0))
        return -1;
    return sign == '+' ? SIGRTMIN + (int)offset : SIGRTMAX - (int)offset;
}

int signal_parse(const char *text)
{
    const char *name = strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
    uint64_t value;

    if (parse_whole(text, (uint64_t)SIGRTMAX, &value) == 0)
        return value ? (int)value : -1;
    if (strncasecmp(name, "RTMIN", 5) == 0)
        return parse_offset(name + 5, '+');
    if (strncasecmp(name, "RTMAX", 5) == 0)
        return parse_offset(name + 5, '-');
    for (int number = 1; number <= LAST_STANDARD; number++)
        if (strcasecmp(name, sigabbrev_np(number)) == 0)
            return number;
    /* The C library calls it POLL. */
    return strcasecmp(name, "IO") == 0 ? SIGIO : -1;
}

static const char *why_not_forwarded(int number)
{
    switch (number) {
    case SIGKILL:
    case SIGSTOP:
        return "no program can catch it";
    case SIGTSTP:
    case SIGCONT:
    case SIGTTIN:
    case SIGTTOU:
        return "it is for job control, which stops and resumes the whole sandbox";
    case SIGILL:
    case SIGTRAP:
    case SIGBUS:
    case SIGFPE:
    case SIGSEGV:
    case SIGSYS:
        return "it reports a fault of the process that gets it";
    case SIGCHLD:
    case SIGPIPE:
    case SIGXFSZ:
    case SIGALRM:
        return "pinfold gets it for its own children, writes or timers";
    case SIGNAL_CANCEL:
        return "it is kept for cancelling a run that forwards SIGTERM";
    default:
        return number > LAST_STANDARD && number < SIGRTMIN ? "the C library keeps it for itself"
                                                           : NULL;
    }
}

int signal_set_add_forwarded(signal_set *set, const char *text, struct error *err)
{
    int number = signal_parse(text);

    if (number < 0) {
        error_set(err, E_POLICY_INVALID, "\"%s\" is not a signal", text);
        return fail_hint(err, "write one name or number, such as HUP, SIGUSR1, RTMIN+1 or 15");
    }
    if (why_not_forwarded(number))
        return fail(err, E_POLICY_INVALID, "signal %s cannot be forwarded: %s", text,
                    why_not_forwarded(number));
    *set |= SIGNAL_BIT(number);
    return 0;
}
