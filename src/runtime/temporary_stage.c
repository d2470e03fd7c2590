#include "runtime/temporary_stage.h"

#include "base/io.h"
#include "base/path.h"
#include "base/path_set.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/random.h>

static int open_in(const char *place, struct store *store, struct helper *cleaner,
                   const struct plan *plan, struct error *err)
{
    char real[PATH_MAX];
    uint64_t id;

    if (!realpath(place, real))
        return fail_errno(err, E_STAGE_UNSUPPORTED, "cannot use %s", place);
    if (path_set_find(&plan->watch.writable, real))
        return fail(err, E_STAGE_UNSUPPORTED, "%s is in a writable grant", place);
    if (getrandom(&id, sizeof(id), 0) < 0)
        return fail_setup(err, "cannot name a temporary stage");
    const char *path =
        arena_format(&store->arena, "%s/pinfold-dry-run-%016" PRIx64, real[1] ? real : "", id);
    if (!path)
        return fail_memory(err);
    if (helper_start_cleaner(cleaner, real, path_name(path), err) < 0)
        return -1;
    store->is_temporary = true;
    return store_open(store, path, STORE_CREATE, err);
}

int temporary_stage_open(struct store *store, struct helper *cleaner, const struct plan *plan,
                         struct error *err)
{
    const char *const places[] = {getenv("TMPDIR"), "/var/tmp", "/tmp", "/dev/shm"};
    char reasons[ERROR_TEXT_SIZE] = "";
    struct error attempt;

    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (!places[i] || !places[i][0])
            continue;
        if (open_in(places[i], store, cleaner, plan, &attempt) == 0)
            return 0;
        text_append(reasons, sizeof(reasons), "%s%s", reasons[0] ? "; " : "", attempt.message);
        store_close(store);
        helper_dismiss(cleaner);
    }
    error_set(err, E_STAGE_UNSUPPORTED, "there is no place for a dry run's writes: %s", reasons);
    return fail_hint(err, "set TMPDIR to a directory on a local disk, outside the writable grants");
}
