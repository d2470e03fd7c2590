/* `pinfold session exec` and `attach`, which join the caller's streams to a session. */
#include "frontend/cli/session.h"

#include "base/base64.h"
#include "base/units.h"
#include "runtime/signals.h"
#include "runtime/timed_io.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define CHUNK_SIZE (48 << 10)

struct relay {
    struct session_call *call;
    int signals;
    bool has_terminal;
    bool has_input;   /* that has not ended */
    bool may_read;    /* what was sent has been written */
    int cancelled_by; /* a signal, or 0 */
};

/* Reading a terminal from the background would stop this process. */
static bool has_input(void)
{
    struct stat input;
    struct stat nothing;

    if (isatty(STDIN_FILENO))
        return tcgetpgrp(STDIN_FILENO) == getpgrp();
    return fstat(STDIN_FILENO, &input) == 0 &&
           !(S_ISCHR(input.st_mode) && stat("/dev/null", &nothing) == 0 &&
             input.st_rdev == nothing.st_rdev);
}

static json_t *add_size(json_t *request)
{
    struct winsize size = {0};

    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    json_object_set_new(request, "rows", json_integer(size.ws_row ? size.ws_row : 24));
    json_object_set_new(request, "columns", json_integer(size.ws_col ? size.ws_col : 80));
    return request;
}

static int send_input(struct relay *relay)
{
    static char bytes[CHUNK_SIZE];
    ssize_t size = read(STDIN_FILENO, bytes, sizeof(bytes));

    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return 0;
    OWNED_MEMORY char *text = base64_encode(bytes, size > 0 ? (size_t)size : 0);
    relay->has_input = size > 0;
    relay->may_read = false;
    return session_call_send(relay->call, "input",
                             json_pack("{s{ss} sb}", "data", "base64", text, "more", size > 0));
}

/* A terminal signals a whole process group. */
static int forward(struct relay *relay, int number, bool by_terminal)
{
    return session_call_send(relay->call, "signal",
                             json_pack("{si sb}", "signal", number, "command_only", !by_terminal));
}

static int pass_signals(struct relay *relay)
{
    signal_set forwarded = relay->call->forward_signals;
    bool by_terminal;
    int failed = 0;

    for (int number; (number = signals_take(relay->signals, &by_terminal));) {
        bool is_forwarded = forwarded & SIGNAL_BIT(number);
        if (number == SIGWINCH && relay->has_terminal && (by_terminal || !is_forwarded)) {
            failed |= session_call_send(relay->call, "resize", add_size(json_object()));
        } else if (is_forwarded) {
            failed |= forward(relay, number, by_terminal);
        } else if (number == SIGTSTP) {
            signals_stop(false);
        } else if (number != SIGWINCH) {
            relay->cancelled_by = forwarded && number == SIGNAL_CANCEL ? SIGTERM : number;
            failed |= session_call_send(relay->call, "cancel", json_object());
        }
    }
    return failed;
}

static int await_news(struct relay *relay)
{
    struct session_call *call = relay->call;
    short replies, input, signals;
    struct loop loop;

    loop_begin(&loop);
    loop_watch(&loop, call->socket, POLLIN, &replies);
    loop_watch(&loop, relay->has_input && relay->may_read ? STDIN_FILENO : -1, POLLIN, &input);
    loop_watch(&loop, relay->signals, POLLIN, &signals);
    if (loop_wait(&loop) < 0)
        return fail_errno(&call->error, E_SUPERVISION_FAILED, "cannot wait for the session");
    if (replies)
        (void)lines_fill(&call->input, call->socket);
    return (input && send_input(relay) < 0) || (signals && pass_signals(relay) < 0) ? -1 : 0;
}

static json_t *await_result(struct relay *relay)
{
    for (;;) {
        OWNED_JSON json_t *line = NULL;
        int taken = session_call_take(relay->call, &line);
        if (taken < 0 || (taken ? session_call_show(relay->call, line) : await_news(relay)) < 0)
            return NULL;
        relay->may_read |= json_object_get(line, "written") != NULL;
        if (json_object_get(line, "status"))
            return json_incref(line);
    }
}

static json_t *make_request(const struct relay *relay)
{
    const struct session_call *call = relay->call;
    json_t *request = json_incref(call->request);
    json_t *argv = json_array();

    for (size_t i = 0; i < call->words.count; i++)
        json_array_append_new(argv, session_word(call->words.items[i]));
    json_object_set_new(request, "argv", argv);
    json_object_set_new(request, "stream", json_boolean(!call->json));
    json_object_set_new(request, "more", json_boolean(relay->has_input));
    json_object_set_new(request, "terminal", json_boolean(relay->has_terminal));
    return relay->has_terminal ? add_size(request) : request;
}

static void advise(const json_t *result)
{
    const json_t *denials = json_object_get(result, "denials");
    const char *limit = json_string_value(json_object_get(result, "limit"));

    for (size_t i = 0; i < json_array_size(denials); i++) {
        const char *target, *hint;
        if (json_unpack(json_array_get(denials, i), "{ss ss}", "target", &target, "hint", &hint) ==
            0)
            cli_note("pinfold: denied %s; to allow it: %s", target, hint);
    }
    if (limit)
        cli_note("pinfold: the command was ended at its limit (%s)", limit);
}

int session_exec(struct session_call *call)
{
    struct relay relay = {call, signals_watch(call->forward_signals, &call->error),
                          .has_input = has_input(), true};
    struct termios saved;
    struct termios raw;

    relay.has_terminal = !call->json && relay.has_input && isatty(STDOUT_FILENO) &&
                         tcgetattr(STDIN_FILENO, &saved) == 0;
    if (relay.signals < 0 || session_call_send(call, "run", make_request(&relay)) < 0)
        return -1;
    if (relay.has_terminal) {
        raw = saved;
        cfmakeraw(&raw);
        tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
    }
    OWNED_JSON json_t *result = await_result(&relay);
    if (relay.has_terminal)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &saved);
    if (!result)
        return call->error.cause == EPIPE ? EXIT_SIGNAL_BASE + SIGPIPE : -1;
    json_object_del(result, "id");
    if (!call->json && isatty(STDERR_FILENO))
        advise(result);
    int status = session_call_report(call, result);
    return relay.cancelled_by && status == EXIT_SIGNAL_BASE + SIGTERM
               ? EXIT_SIGNAL_BASE + relay.cancelled_by
               : status;
}

/* One direction of `attach`. Neither waits for the other, since the session may do the same. */
struct flow {
    int from;
    int to;
    char bytes[CHUNK_SIZE];
    size_t start;
    size_t end;
    short events;
};

static void watch_flow(struct flow *flow, struct loop *loop)
{
    bool writes = flow->start < flow->end;

    loop_watch(loop, writes ? flow->to : flow->from, writes ? POLLOUT : POLLIN, &flow->events);
}

/* Returns whether it goes on. */
static bool serve_flow(struct flow *flow)
{
    if (flow->start == flow->end) {
        ssize_t size = read(flow->from, flow->bytes, sizeof(flow->bytes));
        if (size <= 0)
            return size < 0 && (errno == EAGAIN || errno == EINTR);
        flow->start = 0;
        flow->end = (size_t)size;
    }
    ssize_t done = timed_write(flow->to, flow->bytes + flow->start, flow->end - flow->start);
    flow->start += done > 0 ? (size_t)done : 0;
    return done >= 0 || errno == EAGAIN || errno == EINTR;
}

int session_attach(struct session_call *call)
{
    static struct flow requests = {STDIN_FILENO};
    static struct flow replies = {.to = STDOUT_FILENO};
    uint64_t lifeline = INT_MAX;
    short has_lost_caller = 0, has_lost_reader = 0;
    struct loop loop;

    if (call->lifeline && parse_whole(call->lifeline, INT_MAX - 1, &lifeline) < 0)
        return fail(&call->error, E_USAGE, "--lifeline: \"%s\" is not a descriptor number",
                    call->lifeline);
    if (timed_io_prepare() < 0 || signal(SIGPIPE, SIG_IGN) == SIG_ERR)
        return fail_setup(&call->error, "cannot prepare for signals");
    requests.to = replies.from = call->socket;
    do {
        loop_begin(&loop);
        watch_flow(&requests, &loop);
        watch_flow(&replies, &loop);
        loop_watch(&loop, call->lifeline ? (int)lifeline : -1, POLLIN, &has_lost_caller);
        loop_watch(&loop, STDOUT_FILENO, 0, &has_lost_reader);
        if (loop_wait(&loop) < 0)
            return fail_errno(&call->error, E_SUPERVISION_FAILED, "cannot wait for the session");
        if (requests.events && !serve_flow(&requests)) {
            requests = (struct flow){-1, -1};
            shutdown(call->socket, SHUT_WR);
        }
    } while (!has_lost_caller && !has_lost_reader && (!replies.events || serve_flow(&replies)));
    return 0;
}
