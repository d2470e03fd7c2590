/* The overlays of a sandbox with a stage: one for each writable tree. */
#include "sandbox/namespace/sources.h"

#include "base/text.h"
#include "sandbox/linux/mounts.h"

#include <errno.h>
#include <fcntl.h>

static int open_directory(const struct checked_directory *directory, struct error *err)
{
    return mount_open_checked(AT_FDCWD, directory->path, directory->path, &directory->node, err);
}

int overlay_mount(const struct overlay *overlay, struct error *err)
{
    OWNED_FD int lower = open_directory(&overlay->lower, err);
    OWNED_FD int upper = lower < 0 ? -1 : open_directory(&overlay->upper, err);
    OWNED_FD int work = upper < 0 ? -1 : open_directory(&overlay->work, err);

    if (work < 0)
        return -1;
    /*
     * With every feature off, whatever the host's defaults, the upper layer holds whole files under
     * their own names, and no more, and the lower one may change between runs.
     */
    /* The kernel takes the layers by name, and these names cannot be made to lead elsewhere. */
    /* clang-format off */
    int mount = mount_new("overlay", (const char *[]){
        "lowerdir", FD_PATH(lower),
        "upperdir", FD_PATH(upper),
        "workdir", FD_PATH(work),
        "userxattr", NULL, /* which also turns redirect_dir off */
        "index", "off",
        "metacopy", "off",
        "nfs_export", "off",
        "xino", "off",
        overlay->is_volatile ? "volatile" : NULL, NULL,
        NULL}, MOUNT_INERT);
    /* clang-format on */
    if (mount >= 0)
        return mount;
    error_set_errno(err, E_STAGE_UNSUPPORTED, "cannot overlay %s", overlay->tree);
    if (errno == EINVAL)
        error_set_hint(err,
                       "nothing may be mounted below %s, and the stage must be on a local "
                       "file system that is no overlay itself",
                       overlay->lower.path);
    return -1;
}
