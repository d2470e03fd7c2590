#include "helpers/egress/replies.h"

#define MAX_HEAD ((size_t)64 << 10)
#define MAX_OWED 4096

int replies_expect(struct replies *replies, bool to_head)
{
    if (replies->unframed)
        return 0;
    if (buffer_size(&replies->owed) == MAX_OWED)
        return -1;
    return buffer_add(&replies->owed, (struct span){&(char){(char)to_head}, 1, false});
}

/* Returns the size of the head, 0 if more must come, or -1 if there is no telling where it ends. */
static ssize_t take_head(struct replies *replies, struct span bytes)
{
    bool to_head = buffer_span(&replies->owed).data[0];
    struct http_head head;
    enum parse outcome = http_parse_reply(bytes, &head);

    if (outcome == PARSE_INCOMPLETE && bytes.size <= MAX_HEAD)
        return 0;
    if (outcome != PARSE_DONE || head.status == 101)
        return -1;
    if (head.status < 200)
        return (ssize_t)head.size;
    buffer_drop(&replies->owed, 1);
    if (to_head || head.status == 204 || head.status == 304)
        return (ssize_t)head.size;
    replies->body = head.body;
    return head.is_framed ? (ssize_t)head.size : -1;
}

enum parse replies_advance(struct replies *replies, struct buffer *out)
{
    struct span bytes = buffer_span(&replies->input);
    ssize_t size = -1;

    if (bytes.size == 0)
        return PARSE_INCOMPLETE;
    if (replies_are_settled(replies))
        return PARSE_BAD;
    if (!replies->unframed)
        size = replies->body.state == BODY_ENDED ? take_head(replies, bytes)
                                                 : http_take_body(&replies->body, bytes);
    if (size == 0)
        return PARSE_INCOMPLETE;
    replies->unframed = size < 0;
    bytes.size = size < 0 ? bytes.size : (size_t)size;
    int outcome = buffer_add(out, bytes);
    buffer_drop(&replies->input, bytes.size);
    return outcome < 0 ? PARSE_BAD : PARSE_DONE;
}

uint64_t replies_may_pass(const struct replies *replies)
{
    bool in_data = replies->body.state == BODY_DATA || replies->body.state == BODY_CHUNK_DATA;

    if (buffer_size(&replies->input) > 0)
        return 0;
    return replies->unframed ? UINT64_MAX : in_data ? replies->body.left : 0;
}

void replies_passed(struct replies *replies, size_t size)
{
    if (!replies->unframed && size > 0)
        http_skip_data(&replies->body, size);
}

bool replies_are_settled(const struct replies *replies)
{
    return !replies->unframed && replies->body.state == BODY_ENDED &&
           buffer_size(&replies->owed) == 0;
}

void replies_clear(struct replies *replies)
{
    buffer_clear(&replies->input);
    buffer_clear(&replies->owed);
    *replies = (struct replies){0};
}
