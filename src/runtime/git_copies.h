/* After a run: taking the harmless changes in git's private configuration back to the real one. */
#pragma once

#include "base/message.h"
#include "plan/plan.h"

/* `files` came with MESSAGE_GIT_COPY. Whatever is not taken is added to the plan's warnings. */
int git_copy_merge(struct plan *plan, const struct git_copy *copy, const struct fd_list *files,
                   struct error *err) MUST_CHECK;
