/* Built with the library's source, since what is in the real bindir is not the test's to choose. */
#include "frontend/lib/child.h"

#undef fail /* cmocka has a macro of that name too */

#include "support.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static void expect_found(const char *bindir, const char *expected)
{
    char path[PATH_MAX];
    struct error err;

    assert_int_equal(locate_pinfold(bindir, path, &err), expected ? 0 : -1);
    if (expected)
        expect_part(path, expected);
    else
        assert_int_equal(err.code, E_PINFOLD_NOT_FOUND);
}

static int make_programs(void **state)
{
    if (enter_directory(state) < 0 || mkdir("installed", 0700) < 0 || mkdir("listed", 0700) < 0 ||
        mkdir("plain", 0700) < 0)
        return -1;
    write_file("pinfold", "", 0700);
    write_file("installed/pinfold", "", 0700);
    write_file("listed/pinfold", "", 0700);
    write_file("plain/pinfold", "", 0600);
    return 0;
}

static void the_variable_beats_the_bindir_which_beats_path(void **state)
{
    char path[PATH_MAX];

    (void)state;
    snprintf(path, sizeof(path), "%s/plain::%s/listed", directory(), directory());
    setenv("PATH", path, 1);
    setenv("PINFOLD_BIN", "./pinfold", 1);
    expect_found("installed", "./pinfold");
    unsetenv("PINFOLD_BIN");
    expect_found("installed", "installed/pinfold");
    expect_found("absent", "/listed/pinfold");
}

static void a_bad_variable_has_no_fallback(void **state)
{
    (void)state;
    for (const char *const *bad = ARGV("", "absent", "plain/pinfold", "listed"); *bad; bad++) {
        setenv("PINFOLD_BIN", *bad, 1);
        expect_found("installed", NULL);
    }
}

static void relative_path_entries_are_ignored(void **state)
{
    (void)state;
    unsetenv("PINFOLD_BIN");
    setenv("PATH", ":.:listed:", 1);
    expect_found("absent", NULL);
    unsetenv("PATH");
    expect_found("absent", NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_variable_beats_the_bindir_which_beats_path),
        cmocka_unit_test(a_bad_variable_has_no_fallback),
        cmocka_unit_test(relative_path_entries_are_ignored),
    };

    return cmocka_run_group_tests(tests, make_programs, leave_directory);
}
