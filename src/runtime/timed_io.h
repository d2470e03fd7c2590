/*
 * I/O on descriptors that are shared with the caller. They cannot be made non-blocking, and poll
 * promises little, so a timer cuts short a call that would hang: it then fails with EINTR.
 */
#pragma once

#include "base/macros.h"

#include <sys/types.h>

int timed_io_prepare(void) MUST_CHECK;
ssize_t timed_read(int fd, char *data, size_t size) MUST_CHECK;
ssize_t timed_write(int fd, const char *data, size_t size) MUST_CHECK;
