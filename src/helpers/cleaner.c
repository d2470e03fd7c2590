/* Removes the stage of a dry run, however pinfold ends. */
#include "helpers/helper.h"

#include "base/loop.h"
#include "base/remove_tree.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#define REMOVAL_TRIES 100
#define PAUSE_MS 20

void cleaner_main(void)
{
    static struct helper_setup setup;
    struct error err;
    sigset_t all;

    helper_begin(CLEANER_NAME, &setup);
    const char *place = bundle_take(&setup.settings, NULL);
    const char *name = bundle_take(&setup.settings, NULL);
    sigfillset(&all);
    if (sigprocmask(SIG_SETMASK, &all, NULL) < 0 || chdir(place) < 0) {
        error_set_errno(&err, E_SETUP_FAILED, "cannot enter %s", place);
        helper_fail(&err);
    }
    /* Root may have made the stage in a directory that is another user's. */
    helper_confine(&setup, CAP_TO_MASK(CAP_DAC_OVERRIDE), false);
    report_send((struct report_header){HELPER_READY}, "", "");
    fd_wait(HELPER_FD, POLLIN, -1);
    /* If pinfold was killed, the command goes on writing for a moment. */
    for (int i = 0; i < REMOVAL_TRIES && remove_tree(AT_FDCWD, name) < 0; i++)
        fd_wait(-1, 0, PAUSE_MS);
    _exit(0);
}
