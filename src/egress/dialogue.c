#include "egress/dialogue.h"

#include "base/text.h"
#include "egress/socks.h"
#include "egress/tls.h"

#include <errno.h>
#include <string.h>

#define TLS_ACCESS_DENIED ((struct span){"\x15\x03\x03\x00\x02\x02\x31", 7, false})

static enum step proxy_request(struct dialogue *dialogue);
static enum step tunnel_request(struct dialogue *dialogue);
static enum step tunnel_start(struct dialogue *dialogue);

static enum step progress(int outcome)
{
    return outcome < 0 ? STEP_REFUSE : STEP_PROGRESS;
}

/* With no memory left for a farewell, there is none. */
static enum step refuse(int outcome)
{
    (void)outcome;
    return STEP_REFUSE;
}

static enum step refuse_http(struct dialogue *dialogue, const char *status, const char *body)
{
    char response[1536] = "";

    text_append(response, sizeof(response),
                "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
                "Connection: close\r\n\r\npinfold: %s\n",
                status, strlen("pinfold: \n") + strlen(body), body);
    return refuse(buffer_add(&dialogue->farewell, span_of(response)));
}

static enum step refuse_malformed(struct dialogue *dialogue, const char *what)
{
    return refuse_http(dialogue, "400 Bad Request", what);
}

/* Of a failed CONNECT, most clients show only the status line, so that says it all too. */
static enum step refuse_denied(struct dialogue *dialogue)
{
    const struct denial *denial = &dialogue->gate->last;
    char body[640] = "";
    char status[700] = "";

    text_append(body, sizeof(body), "denied %s; to allow it: %s", denial->target, denial->hint);
    text_append(status, sizeof(status), "403 Forbidden (pinfold: %s)", body);
    return refuse_http(dialogue, status, body);
}

static enum step pass_on(struct dialogue *dialogue, size_t size)
{
    struct span bytes = buffer_span(&dialogue->input);

    bytes.size = size;
    span_take(&bytes, dialogue->passed);
    int outcome = buffer_add(&dialogue->to_server, bytes);
    buffer_drop(&dialogue->input, size);
    dialogue->passed = 0;
    return progress(outcome);
}

static enum step relay(struct dialogue *dialogue)
{
    return pass_on(dialogue, buffer_size(&dialogue->input)) == STEP_REFUSE ? STEP_REFUSE
                                                                           : STEP_RELAY;
}

static enum step become(struct dialogue *dialogue, enum step (*phase)(struct dialogue *))
{
    dialogue->phase = phase;
    return STEP_PROGRESS;
}

/* A name that the client tells the server must be allowed, on the port that the server is on. */
static bool admits_name(struct dialogue *dialogue, struct target name)
{
    name.port = dialogue->target.port;
    if (target_is_loopback(&name) && target_is_loopback(&dialogue->target))
        return true;
    return gate_admits(dialogue->gate, &name);
}

/* Leaves the path in `uri`. */
static int take_authority(struct span *uri, struct span *authority, struct target *target)
{
    *authority = span_take_until(uri, "/?#");
    return target_parse(target, *authority);
}

/* ---- HTTP requests, to the proxy and inside tunnels ---- */

static enum step read_head(struct dialogue *dialogue, struct http_head *head)
{
    enum parse outcome = http_parse_head(buffer_span(&dialogue->input), head);
    size_t size = outcome == PARSE_DONE ? head->size : buffer_size(&dialogue->input);

    if (outcome == PARSE_BAD)
        return refuse_malformed(dialogue, "the request is malformed or ambiguous");
    if (size > DIALOGUE_MAX_HEAD)
        return refuse_http(dialogue, "431 Request Header Fields Too Large",
                           "the request's head is over 64 KiB");
    return outcome == PARSE_DONE ? STEP_PROGRESS : STEP_WAIT;
}

static enum step check_host_field(struct dialogue *dialogue, const struct http_head *head)
{
    struct target name;

    if (head->host.size == 0)
        return STEP_PROGRESS;
    if (target_parse(&name, head->host) < 0)
        return refuse_malformed(dialogue, "the Host field is not a host");
    return admits_name(dialogue, name) ? STEP_PROGRESS : refuse_denied(dialogue);
}

static enum step after_upgrade(struct dialogue *dialogue)
{
    enum parse outcome = http_recognise(buffer_span(&dialogue->input));

    if (outcome == PARSE_INCOMPLETE && buffer_size(&dialogue->input) <= DIALOGUE_MAX_HEAD)
        return STEP_WAIT;
    return outcome == PARSE_BAD ? relay(dialogue) : become(dialogue, proxy_request);
}

/* An upgrade may have been declined, so what follows one is checked if it is still HTTP. */
static enum step request_body(struct dialogue *dialogue)
{
    bool is_tunnel = dialogue->via != VIA_REQUESTS;

    if (dialogue->body.state == BODY_ENDED && dialogue->may_switch)
        return become(dialogue, is_tunnel ? tunnel_start : after_upgrade);
    if (dialogue->body.state == BODY_ENDED)
        return become(dialogue, is_tunnel ? tunnel_request : proxy_request);
    ssize_t size = http_take_body(&dialogue->body, buffer_span(&dialogue->input));
    if (size <= 0)
        return size == 0 ? STEP_WAIT : STEP_REFUSE;
    return pass_on(dialogue, (size_t)size);
}

static enum step start_body(struct dialogue *dialogue, const struct http_head *head)
{
    dialogue->requests++;
    dialogue->body = head->body;
    dialogue->may_switch = head->upgrades || span_is(head->method, "CONNECT");
    return become(dialogue, request_body);
}

static int add_all(struct buffer *out, const struct span *parts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (buffer_add(out, parts[i]) < 0)
            return -1;
    return 0;
}

/* The request as a server expects it: a path for its URI, and no field meant for the proxy. */
static int rewrite_head(struct buffer *out, const struct http_head *head, struct span authority,
                        struct span path)
{
    struct span end = span_of("\r\n");
    struct span slash = span_of(path.size > 0 && path.data[0] == '/' ? " " : " /");
    struct span start[] = {head->method, slash, path, span_of(" "), head->version, end};
    struct span host[] = {span_of("Host: "), authority, end};
    struct span fields = head->fields;
    struct span line;

    if (add_all(out, start, COUNT_OF(start)) < 0 ||
        (!head->has_host && add_all(out, host, COUNT_OF(host)) < 0))
        return -1;
    while (http_next_field(&fields, &line)) {
        struct span name = line;
        if (!span_take_prefix(&name, "Proxy-") && add_all(out, (struct span[]){line, end}, 2) < 0)
            return -1;
    }
    return buffer_add(out, end);
}

static enum step connect_request(struct dialogue *dialogue, const struct http_head *head)
{
    if (target_parse(&dialogue->target, head->uri) < 0 || dialogue->target.port == 0)
        return refuse_malformed(dialogue, "CONNECT needs a host and a port");
    if (!gate_admits(dialogue->gate, &dialogue->target))
        return refuse_denied(dialogue);
    buffer_drop(&dialogue->input, head->size);
    dialogue->via = VIA_CONNECT;
    return STEP_DIAL;
}

/* A request for a new server stays in `input`, and is read again once that has been dialled. */
static enum step proxy_request(struct dialogue *dialogue)
{
    struct http_head head;
    struct span authority;
    struct target target;
    enum step step = read_head(dialogue, &head);

    if (step != STEP_PROGRESS)
        return step;
    if (span_is(head.method, "CONNECT"))
        return connect_request(dialogue, &head);
    struct span path = head.uri;
    if (!span_take_prefix(&path, "http://") || take_authority(&path, &authority, &target) < 0)
        return refuse_malformed(dialogue, "a proxy takes an http:// URL, or CONNECT");
    target.port = target.port ? target.port : 80;
    if (!gate_admits(dialogue->gate, &target))
        return refuse_denied(dialogue);

    bool is_same = dialogue->connected && target_same_host(&target, &dialogue->target) &&
                   target.port == dialogue->target.port;
    dialogue->target = target;
    if (check_host_field(dialogue, &head) == STEP_REFUSE)
        return STEP_REFUSE;
    if (!is_same)
        return STEP_DIAL;
    if (rewrite_head(&dialogue->to_server, &head, authority, path) < 0 ||
        replies_expect(&dialogue->replies, span_is(head.method, "HEAD")) < 0)
        return STEP_REFUSE;
    step = start_body(dialogue, &head);
    buffer_drop(&dialogue->input, head.size);
    return step;
}

/* A server takes the name from the URI if that has one, whatever the Host field says. */
static enum step tunnel_request(struct dialogue *dialogue)
{
    struct http_head head;
    struct span authority;
    struct target name;
    enum step step = read_head(dialogue, &head);

    if (step != STEP_PROGRESS || check_host_field(dialogue, &head) == STEP_REFUSE)
        return step == STEP_WAIT ? STEP_WAIT : STEP_REFUSE;
    struct span uri = head.uri;
    if (uri.data[0] != '/' && !span_is(uri, "*")) {
        if (!span_take_prefix(&uri, "http://"))
            span_take_prefix(&uri, "https://");
        if (take_authority(&uri, &authority, &name) < 0)
            return refuse_malformed(dialogue, "the request's URI has no valid host");
        if (!admits_name(dialogue, name))
            return refuse_denied(dialogue);
    }
    start_body(dialogue, &head);
    return pass_on(dialogue, head.size);
}

/* ---- The start of a tunnel ---- */

static enum step tunnel_hello(struct dialogue *dialogue)
{
    struct target name;
    bool has_name;
    enum parse outcome = tls_parse_hello(buffer_span(&dialogue->input), &name, &has_name);

    if (outcome == PARSE_INCOMPLETE && buffer_size(&dialogue->input) <= DIALOGUE_MAX_HEAD)
        return STEP_WAIT;
    if (outcome != PARSE_DONE || (has_name && !admits_name(dialogue, name)))
        return refuse(buffer_add(&dialogue->farewell, TLS_ACCESS_DENIED));
    return relay(dialogue);
}

/* Whether a first line that never ends is a request with a huge URI, rather than mere text. */
static bool starts_like_request(struct span bytes)
{
    bytes = span_trim(bytes, " \t\r\n");
    span_take_until(&bytes, " \t");
    bytes = span_trim(bytes, " \t");
    return bytes.size == 0 || span_take_prefix(&bytes, "/") || span_take_prefix(&bytes, "http");
}

/*
 * Until a first line ends, nobody can tell whether it is HTTP, and no server acts on it if it is.
 * So it passes as it comes, and a client that sends a word and waits is never held up.
 */
static enum step tunnel_start(struct dialogue *dialogue)
{
    struct span bytes = buffer_span(&dialogue->input);

    if (bytes.size == dialogue->passed)
        return STEP_WAIT;
    enum parse outcome = tls_recognise(bytes);
    if (outcome != PARSE_BAD)
        return outcome == PARSE_DONE ? become(dialogue, tunnel_hello) : STEP_WAIT;

    outcome = http_recognise(bytes);
    if (outcome == PARSE_INCOMPLETE && bytes.size > DIALOGUE_MAX_HEAD)
        outcome = starts_like_request(bytes) ? PARSE_DONE : PARSE_BAD;
    if (outcome != PARSE_INCOMPLETE)
        return outcome == PARSE_DONE ? become(dialogue, tunnel_request) : relay(dialogue);
    span_take(&bytes, dialogue->passed);
    dialogue->passed += bytes.size;
    return progress(buffer_add(&dialogue->to_server, bytes));
}

/* ---- SOCKS ---- */

static enum step socks_request(struct dialogue *dialogue)
{
    struct span rest = buffer_span(&dialogue->input);
    enum parse outcome = socks_parse_request(&rest, &dialogue->target);

    if (outcome == PARSE_INCOMPLETE)
        return STEP_WAIT;
    if (outcome == PARSE_BAD)
        return refuse(socks_add_reply(&dialogue->farewell, SOCKS_NOT_SUPPORTED));
    if (!gate_admits(dialogue->gate, &dialogue->target))
        return refuse(socks_add_reply(&dialogue->farewell, SOCKS_NOT_ALLOWED));
    buffer_drop(&dialogue->input, buffer_size(&dialogue->input) - rest.size);
    return STEP_DIAL;
}

static enum step proxy_greeting(struct dialogue *dialogue)
{
    struct span rest = buffer_span(&dialogue->input);

    if (rest.size == 0)
        return STEP_WAIT;
    if (rest.data[0] != SOCKS_VERSION && http_recognise(rest) == PARSE_BAD)
        return refuse_malformed(dialogue, "this port speaks HTTP/1 and SOCKS 5");
    if (rest.data[0] != SOCKS_VERSION)
        return become(dialogue, proxy_request);
    enum parse outcome = socks_parse_greeting(&rest);
    if (outcome != PARSE_DONE)
        return outcome == PARSE_BAD ? refuse(socks_add_choice(&dialogue->farewell, false))
                                    : STEP_WAIT;
    buffer_drop(&dialogue->input, buffer_size(&dialogue->input) - rest.size);
    dialogue->via = VIA_SOCKS;
    dialogue->phase = socks_request;
    return progress(socks_add_choice(&dialogue->to_client, true));
}

/* ---- The interface ---- */

void dialogue_init(struct dialogue *dialogue, struct gate *gate, const struct target *target)
{
    *dialogue = (struct dialogue){gate, proxy_greeting, .via = VIA_REQUESTS};
    if (target)
        *dialogue = (struct dialogue){gate, tunnel_start, VIA_ADDRESS, .target = *target};
}

void dialogue_release(struct dialogue *dialogue)
{
    buffer_clear(&dialogue->input);
    buffer_clear(&dialogue->to_server);
    buffer_clear(&dialogue->to_client);
    buffer_clear(&dialogue->farewell);
    replies_clear(&dialogue->replies);
}

enum step dialogue_advance(struct dialogue *dialogue)
{
    return dialogue->phase(dialogue);
}

enum step dialogue_dial_succeeded(struct dialogue *dialogue)
{
    dialogue->connected = true;
    dialogue->requests = 0;
    if (dialogue->via != VIA_REQUESTS)
        dialogue->phase = tunnel_start;
    if (dialogue->via == VIA_SOCKS)
        return progress(socks_add_reply(&dialogue->to_client, SOCKS_SUCCEEDED));
    if (dialogue->via == VIA_CONNECT)
        return progress(buffer_add(&dialogue->to_client,
                                   span_of("HTTP/1.1 200 Connection established\r\n\r\n")));
    return STEP_PROGRESS;
}

enum step dialogue_dial_failed(struct dialogue *dialogue, int cause, const char *reason)
{
    char body[512] = "";

    if (dialogue->via == VIA_ADDRESS)
        return STEP_REFUSE;
    if (dialogue->via == VIA_SOCKS)
        return refuse(socks_add_reply(&dialogue->farewell, !cause ? SOCKS_NOT_ALLOWED
                                                           : cause == ECONNREFUSED
                                                               ? SOCKS_REFUSED
                                                               : SOCKS_HOST_UNREACHABLE));
    if (!cause)
        return refuse_denied(dialogue);
    text_append(body, sizeof(body), "cannot reach %s: %s", target_format(&dialogue->target).text,
                reason);
    return refuse_http(dialogue, "502 Bad Gateway", body);
}

bool dialogue_is_owed(const struct dialogue *dialogue)
{
    bool reads_head = dialogue->phase == proxy_request || dialogue->phase == tunnel_request ||
                      dialogue->phase == tunnel_hello;

    return !dialogue->connected || (reads_head && buffer_size(&dialogue->input) > 0);
}
