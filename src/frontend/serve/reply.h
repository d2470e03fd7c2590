/* Result lines. With an `id`, that becomes their first key. Failures return -1 and set errno. */
#pragma once

#include "base/buffer.h"
#include "runtime/result.h"

int reply_with_result(int fd, const char *id, const struct result *result) MUST_CHECK;
int reply_with_error(int fd, const char *id, const struct error *err) MUST_CHECK;

/* `line` is a JSON object. */
int reply_with_line(int fd, const char *id, struct span line) MUST_CHECK;
