/* What an archive keeps, and what it leaves out. */
#include "archive_fixture.h"

#include "sandbox/linux/seccomp.h"

#include <errno.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/xattr.h>

static void assert_same_trees(void)
{
    assert_shell("for side in from to; do (cd $side; find . -printf '%p %y %m %T@ %l %n\\0' "
                 "-type f -exec cksum {} + | tr '\\0' '\\n' | LC_ALL=C sort) >$side.list; done; "
                 "diff -a from.list to.list");
}

static void copy(unsigned flags)
{
    assert_done(pack(".", flags));
    assert_done(unpack(".", flags));
    assert_memory_equal(&packed, &unpacked, sizeof(packed));
}

static void make_random_file(int dir, const char *name, uint64_t *seed)
{
    static char data[300000];
    OWNED_FD int fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL, 0600);

    for (size_t pieces = random_below(seed, 4); pieces > 0; pieces--) {
        size_t size = random_below(seed, random_below(seed, 8) ? 5000 : sizeof(data));
        for (size_t i = 0; i < size; i++)
            data[i] = (char)random_below(seed, 256);
        assert_int_equal(pwrite(fd, data, size, (off_t)random_below(seed, 3) * 70000), size);
    }
    if (random_below(seed, 4) == 0)
        assert_int_equal(ftruncate(fd, (off_t)random_below(seed, 500000)), 0);
    assert_int_equal(fchmod(fd, S_IRUSR | (mode_t)random_below(seed, 02000)), 0);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by `depth` */
static void make_random_tree(int dir, int depth, int *last_file, uint64_t *seed)
{
    for (size_t left = random_below(seed, 9); left > 0; left--) {
        char name[NAME_MAX + 1] = {(char)('0' + left)};
        for (size_t i = random_below(seed, 6) ? random_below(seed, 9) : NAME_MAX - 1; i > 0; i--)
            if ((name[i] = (char)(1 + random_below(seed, 255))) == '/')
                name[i] = '\n';
        size_t kind = random_below(seed, 6);
        if (kind < 2 && depth > 0) {
            assert_int_equal(mkdirat(dir, name, 0700), 0);
            OWNED_FD int below = openat(dir, name, O_RDONLY);
            make_random_tree(below, depth - 1, last_file, seed);
            assert_int_equal(fchmod(below, 0500 | (mode_t)random_below(seed, 04000)), 0);
        } else if (kind == 2) {
            assert_int_equal(symlinkat(random_below(seed, 2) ? name : "..", dir, name), 0);
        } else if (kind == 3 && *last_file >= 0) {
            assert_int_equal(linkat(dir, FD_PATH(*last_file), dir, name, AT_SYMLINK_FOLLOW), 0);
        } else {
            make_random_file(dir, name, seed);
            fd_close(last_file);
            *last_file = openat(dir, name, O_PATH);
        }
        struct timespec time = {(time_t)random_below(seed, 1U << 31) - 1000000,
                                (long)random_below(seed, 1000000000)};
        assert_int_equal(utimensat(dir, name, (struct timespec[]){time, time}, AT_SYMLINK_NOFOLLOW),
                         0);
    }
}

TEST(random_trees_arrive_as_they_are_also_over_an_earlier_copy)
{
    for (uint64_t round = 0; round < 30; round++) {
        uint64_t seed = round;
        OWNED_FD int from = open("from", O_PATH);
        OWNED_FD int last_file = -1;
        make_random_tree(from, 4, &last_file, &seed);
        for (int i = 0; i < 2; i++) {
            copy(round % 2 ? ARCHIVE_EXACT : 0);
            assert_same_trees();
        }
        assert_true(remove_tree(AT_FDCWD, "from") == 0 && remove_tree(AT_FDCWD, "to") == 0);
        assert_shell("mkdir from to");
    }
}

TEST(archives_follow_each_other_in_a_pipe_under_the_sandboxs_filter)
{
    int ends[2];
    char rest[8] = "";

    assert_shell("mkdir -p from/d/g; seq 200000 >from/d/f; ln from/d/f from/d/h; ln -s f from/d/l; "
                 "chmod g+s from/d/g; chmod u+s from/d/f; ln -s d from/link; seq 3 >from/file");
    assert_int_equal(pipe(ends), 0);
    pid_t children[2];
    for (int side = 0; side < 2; side++) {
        if ((children[side] = fork()) != 0)
            continue;
        static const char *const NAMES[] = {"d", "link", "file"};
        int dir = open(side ? "from" : "to", O_PATH);
        control_set applied = 0;
        close(ends[!side]);
        if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
            seccomp_apply(WITH(FILTER_KNOWN_CALLS) | WITH(FILTER_SETUID_FILES) |
                              WITH(FILTER_SETGID_MODES) | WITH(FILTER_NO_OPENAT2),
                          NULL, &applied, &err) < 0)
            _exit(1);
        for (size_t i = 0; i < COUNT_OF(NAMES); i++)
            if ((side ? archive_pack(dir, NAMES[i], ends[1], 0, &packed, &err)
                      : archive_unpack(ends[0], dir, NAMES[i], 0, &unpacked, &err)) < 0)
                _exit(2);
        _exit(side ? write_all(ends[1], "rest", 4) : read_all(ends[0], rest, sizeof(rest)) != 4);
    }
    close(ends[0]);
    close(ends[1]);
    assert_child_succeeds(children[0]);
    assert_child_succeeds(children[1]);
    assert_shell("chmod g-s from/d/g; chmod u-s from/d/f; touch -r from to");
    assert_same_trees();
}

TEST(holes_take_no_room)
{
    struct stat status;

    assert_shell("truncate -s 5G from/f; echo x >>from/f; truncate -s 9G from/f");
    copy(0);
    assert_true(lseek(stream, 0, SEEK_END) < 1 << 22 && packed.bytes == 9ULL << 30);
    assert_int_equal(stat("to/f", &status), 0);
    assert_true(status.st_size == 9LL << 30 && status.st_blocks < 1 << 13);
    assert_shell("test $(tail -c +$((5 * 1073741824 + 1)) to/f | head -c 1) = x");
}

static void make_special_files(void)
{
    assert_shell("cd from; mkdir -p shut/in; echo a >shut/in/a; mkdir also; ln shut/in/a also/a; "
                 "echo b >secret; mkfifo -m 640 fifo; mknod whiteout c 0 0; echo c >plain");
    assert_int_equal(mknod("from/socket", S_IFSOCK | 0600, 0), 0);
    assert_int_equal(setxattr("from/plain", "user.a", "", 0, 0), 0);
    assert_int_equal(setxattr("from/secret", "user.a", "1\0002", 3, 0), 0);
    assert_int_equal(setxattr("from/shut", "user.overlay.opaque", "y", 1, 0), 0);
    assert_shell("cd from; chmod 0 secret shut/in shut; chmod 400 also");
}

TEST(special_and_unreadable_files_are_skipped_and_counted)
{
    make_special_files();
    copy(0);
    assert_true(packed.files == 1 && packed.bytes == 2 && packed.skipped == 6);
    assert_shell("test $(ls -A to) = plain");
    assert_true(getxattr("to/plain", "user.a", NULL, 0) < 0 && errno == ENODATA);
    assert_refused(pack("secret", 0), "cannot read secret: Permission denied");
    assert_refused(pack("fifo", 0), "fifo: it is not a file, a link or a directory");
    assert_refused(pack("missing", 0), "cannot read missing: No such file");
}

TEST(an_exact_copy_keeps_them_and_gives_the_modes_back)
{
    char value[8];

    make_special_files();
    assert_shell("chmod 0 from");
    copy(ARCHIVE_EXACT);
    assert_true(packed.files == 6 && packed.skipped == 1);
    assert_shell("for side in from to; do for each in '' /secret /shut /shut/in; do "
                 "test $(stat -c %a $side$each) = 0; chmod 700 $side$each; done; "
                 "test $(stat -c %a $side/also) = 400; chmod 700 $side/also; done; "
                 "rm from/socket; touch -r from to");
    assert_same_trees();
    assert_int_equal(getxattr("to/plain", "user.a", value, sizeof(value)), 0);
    assert_int_equal(getxattr("to/secret", "user.a", value, sizeof(value)), 3);
    assert_memory_equal(value, "1\0002", 3);
    assert_int_equal(getxattr("to/shut", "user.overlay.opaque", value, sizeof(value)), 1);
}

TEST(the_unpacker_makes_special_files_only_when_it_is_told_to)
{
    make_special_files();
    assert_done(pack(".", ARCHIVE_EXACT));
    assert_done(unpack(".", 0));
    assert_int_equal(unpacked.skipped, 3);
    assert_shell("test ! -e to/fifo; test ! -e to/whiteout");
    assert_true(getxattr("to/plain", "user.a", NULL, 0) < 0 && errno == ENODATA);
}

TEST(mount_points_can_be_left_out)
{
    assert_shell("mkdir from/d other; touch from/f from/kept other/f");
    pid_t child = fork();
    if (child == 0) {
        if (unshare(CLONE_NEWUSER | CLONE_NEWNS) || mount("other", "from/d", "", MS_BIND, NULL) ||
            mount("other/f", "from/f", "", MS_BIND, NULL))
            _exit(1);
        _exit(pack(".", 0) || packed.files != 3 || pack("d", ARCHIVE_ONE_MOUNT) ||
              packed.files != 1 || pack(".", ARCHIVE_ONE_MOUNT));
    }
    assert_child_succeeds(child);
    assert_done(unpack(".", 0));
    assert_int_equal(unpacked.skipped, 2);
    assert_shell("test $(ls to) = kept");
}

TEST(the_deepest_tree_fits_in_1024_descriptors_and_a_deeper_one_is_refused)
{
    char name[NAME_MAX + 1] = "";
    OWNED_FD int dir = open("from", O_PATH);
    struct rlimit limit;

    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, limit.rlim_max}), 0);
    memset(name, 'n', NAME_MAX);
    for (int depth = 1; depth < ARCHIVE_MAX_DEPTH; depth++) {
        OWNED_FD int above = fd_take(&dir);
        assert_int_equal(mkdirat(above, name, 0700), 0);
        dir = openat(above, name, O_PATH);
    }
    assert_true(mknodat(dir, "a", S_IFREG | 0600, 0) == 0 && linkat(dir, "a", dir, "b", 0) == 0);
    copy(0);
    assert_int_equal(unpacked.files, 2);
    assert_true(mkdirat(dir, name, 0700) == 0 &&
                mkdirat(dir, FORMAT(300, "%s/x", name), 0700) == 0);
    assert_refused(pack(".", 0), "nnn/x: it is more than 512 levels deep");
}

TEST(a_merge_keeps_other_files_and_refuses_a_change_of_kind)
{
    assert_shell("mkdir -p from/d/e to/d; echo new >from/d/f; echo old | tee to/d/f >to/d/kept");
    copy(0);
    assert_shell("cmp from/d/f to/d/f; test -s to/d/kept; rmdir to/d/e; touch to/d/e; "
                 "chmod 500 to/d");
    assert_refused(unpack(".", 0), "cannot replace d/e: the source is a directory, and it is not");
    assert_shell("test $(stat -c %a to/d) = 500; chmod 700 to/d; rm to/d/[ef]; mkdir to/d/f");
    assert_refused(unpack(".", 0), "cannot replace d/f: it is a directory, and the source is not");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARCHIVE_TEST(random_trees_arrive_as_they_are_also_over_an_earlier_copy),
        ARCHIVE_TEST(archives_follow_each_other_in_a_pipe_under_the_sandboxs_filter),
        ARCHIVE_TEST(holes_take_no_room),
        ARCHIVE_TEST(special_and_unreadable_files_are_skipped_and_counted),
        ARCHIVE_TEST(an_exact_copy_keeps_them_and_gives_the_modes_back),
        ARCHIVE_TEST(the_unpacker_makes_special_files_only_when_it_is_told_to),
        ARCHIVE_TEST(mount_points_can_be_left_out),
        ARCHIVE_TEST(the_deepest_tree_fits_in_1024_descriptors_and_a_deeper_one_is_refused),
        ARCHIVE_TEST(a_merge_keeps_other_files_and_refuses_a_change_of_kind),
    };

    return cmocka_run_group_tests(tests, become_ordinary_user, NULL);
}
