/* Forged streams, and trees that change while they are read or written. */
#include "archive_fixture.h"

#include "workspace/archive/format.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

static void add_record(struct record record, const char *name, const char *data)
{
    record.name_size = record.name_size ? record.name_size : (uint8_t)strlen(name);
    record.data_size = (uint32_t)strlen(data);
    record.mode = record.mode ? record.mode : 0777;
    assert_true(write_all(stream, &record, sizeof(record)) == 0 &&
                write_all(stream, name, record.name_size) == 0 &&
                write_all(stream, data, record.data_size) == 0);
}

#define ADD(name, data, ...) add_record((struct record){__VA_ARGS__}, name, data)

static void add_file(const char *name, bool is_linked)
{
    ADD(name, "", RECORD_FILE, .number = is_linked, .mode = 07777);
    ADD("", "new", RECORD_DATA);
    ADD("", "", RECORD_END, .number = 3);
}

static void begin(void)
{
    clear_stream();
    ADD("top", "", RECORD_DIRECTORY);
}

static int finish(unsigned flags)
{
    ADD("", "", RECORD_END);
    return unpack(".", flags);
}

#define LOOK_OUTSIDE "(find outside -printf '%p %m %T@\\n'; cat outside/canary)"

static void make_canary(void)
{
    assert_shell("mkdir outside; echo canary >outside/canary; " LOOK_OUTSIDE " >before");
}

static void assert_harmless(void)
{
    assert_shell(LOOK_OUTSIDE " | diff before -; test -z \"$(find . -name '.pinfold-*')\"");
}

TEST(a_name_is_one_component)
{
    static const char *const NAMES[] = {"", ".", "..", "../outside", "../outside/canary", "a/"};

    make_canary();
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        for (const char *kind = "dfhlpw"; *kind; kind++) {
            begin();
            ADD(NAMES[i], "x", (uint8_t)*kind);
            assert_refused(finish(ARCHIVE_EXACT), "is not a file name");
        }
    }
    begin();
    ADD("a\0b", "x", RECORD_SYMLINK, .name_size = 3);
    assert_refused(finish(0), "malformed");
    assert_refused(pack("..", 0), "'..' is not a file name");
    assert_refused(unpack("../outside", 0), "is not a file name");
    assert_harmless();
}

TEST(no_link_is_followed_or_written_through)
{
    make_canary();
    assert_shell("ln outside/canary to/hard; ln -s ../outside/canary to/soft");
    begin();
    add_file("hard", false);
    add_file("soft", false);
    ADD("out", "../outside", RECORD_SYMLINK);
    ADD("out", "", RECORD_DIRECTORY);
    add_file("canary", false);
    ADD("", "", RECORD_END);
    assert_refused(finish(0), "cannot replace out: the source is a directory");
    assert_refused(unpack("out", 0), "cannot replace out: the source is a directory");
    assert_shell("test $(cat to/hard to/soft) = newnew; test $(stat -c %a to/soft) = 1777");
    assert_harmless();
}

TEST(a_hard_link_names_only_a_file_of_this_stream)
{
    make_canary();
    begin();
    add_file("a", false);
    ADD("b", "", RECORD_HARD_LINK);
    assert_refused(finish(0), "cannot receive b: the stream is malformed");
    begin();
    add_file("a", true);
    ADD("a", "", RECORD_HARD_LINK);
    ADD("a", "../outside/canary", RECORD_SYMLINK);
    ADD("b", "", RECORD_HARD_LINK);
    assert_refused(finish(0), "cannot link b: its first name is now another file's");
    begin();
    add_file("a", true);
    ADD("a", "", RECORD_HARD_LINK);
    assert_done(finish(0));
    assert_harmless();
}

TEST(impossible_records_are_refused)
{
    static const struct record RECORDS[] = {
        {RECORD_DATA, .number = 2},
        {RECORD_END, .number = 2},
        {RECORD_DATA, .number = UINT64_MAX},
        {RECORD_DATA, .number = 3, .data_size = RECORD_MAX_DATA + 1},
        {RECORD_END, .number = 3, .nanoseconds = UTIME_NOW},
        {RECORD_DIRECTORY, .number = 3},
        {0},
    };

    for (size_t i = 0; i < COUNT_OF(RECORDS); i++) {
        begin();
        ADD("f", "", RECORD_FILE);
        ADD("", "new", RECORD_DATA);
        assert_int_equal(write_all(stream, &RECORDS[i], sizeof(RECORDS[i])), 0);
        assert_refused(finish(0), "cannot receive f: the stream is malformed");
    }
    begin();
    ADD("security.capability", "x", RECORD_ATTRIBUTE);
    assert_refused(finish(ARCHIVE_EXACT), "malformed");
    assert_shell("test -z \"$(ls -A to)\"");
    begin();
    for (int depth = 0; depth <= ARCHIVE_MAX_DEPTH; depth++)
        ADD("d", "", RECORD_DIRECTORY);
    assert_refused(finish(0), "more than 512 levels deep");
}

TEST(the_memory_for_hard_links_is_bounded)
{
    char name[NAME_MAX + 1] = "";

    memset(name, 'n', NAME_MAX);
    begin();
    for (int depth = 1; depth < ARCHIVE_MAX_DEPTH; depth++)
        ADD(name, "", RECORD_DIRECTORY);
    for (int i = 0; i < ARCHIVE_MAX_LINK_MIB * 9; i++)
        add_file(FORMAT(16, "%d", i), true);
    assert_refused(finish(0), "the list of hard links is over 256 MiB");
}

TEST(a_stream_that_is_cut_anywhere_fails_and_leaves_files_whole)
{
    char text[8];

    make_canary();
    assert_shell("mkdir from/d; echo new >from/d/f; ln from/d/f from/d/g; ln -s f from/d/l");
    assert_done(pack(".", 0));
    assert_done(unpack(".", 0));
    for (off_t size = lseek(stream, 0, SEEK_END) - 1; size >= 0; size--) {
        assert_true(ftruncate(stream, size) == 0 && write_text(AT_FDCWD, "to/d/f", "old") == 0);
        assert_refused(unpack(".", 0), "the stream is cut off");
        assert_int_equal(read_text(AT_FDCWD, "to/d/f", text, sizeof(text)), 0);
        assert_true(strcmp(text, "old") == 0 || strcmp(text, "new") == 0);
    }
    assert_harmless();
}

TEST(a_refused_write_keeps_the_old_file)
{
    struct rlimit limit;

    assert_shell("seq 10000 >from/f; echo old >to/f");
    assert_done(pack("f", 0));
    assert_true(signal(SIGXFSZ, SIG_IGN) != SIG_ERR && getrlimit(RLIMIT_FSIZE, &limit) == 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, limit.rlim_max}), 0);
    int result = unpack("f", 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
    assert_refused(result, "cannot write f: File too large");
    assert_shell("test $(cat to/f) = old; test $(ls -A to) = f");
}

/* Returns once the packer is in the middle of a file that is larger than the pipe. */
static pid_t start_packer(int *in)
{
    int ends[2];
    char first = 0;

    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    pid_t child = fork();
    if (child == 0) {
        close(ends[0]);
        _exit(archive_pack(AT_FDCWD, "from", ends[1], 0, &packed, &err));
    }
    close(ends[1]);
    *in = ends[0];
    clear_stream();
    for (int i = 0; i < 4096; i++)
        assert_true(read_all(*in, &first, 1) == 1 && write_all(stream, &first, 1) == 0);
    return child;
}

static void finish_packer(pid_t child, int in)
{
    char block[4096];

    for (ssize_t size; (size = read_all(in, block, sizeof(block))) > 0;)
        assert_int_equal(write_all(stream, block, (size_t)size), 0);
    close(in);
    assert_child_succeeds(child);
    assert_done(unpack(".", 0));
}

TEST(a_file_may_shrink_or_grow_while_it_is_packed)
{
    int in;

    assert_shell("seq 900000 >from/f; cp from/f whole");
    pid_t child = start_packer(&in);
    assert_shell("seq 9 >>from/f");
    finish_packer(child, in);
    assert_shell("cmp whole to/f");
    child = start_packer(&in);
    assert_shell("truncate -s 3000000 from/f");
    finish_packer(child, in);
    assert_shell("cmp from/f to/f");
}

TEST(the_packer_stays_in_the_top_when_names_change_under_it)
{
    int in;

    make_canary();
    assert_shell("for d in a b; do mkdir from/$d; for f in canary x y z; do "
                 "seq 300000 >from/$d/$f; done; done");
    pid_t child = start_packer(&in);
    assert_shell("for d in a b; do mv from/$d outside/$d; ln -s ../outside from/$d; cd outside/$d; "
                 "rm *; ln -s ../canary canary; mkfifo x; ln -s .. y; cd ../..; done");
    finish_packer(child, in);
    assert_shell("test $(find to -type f | wc -l) = 1; test -z \"$(grep -rl canary to)\"; "
                 "test -L to/a || test -L to/b");
}

/* Gives the unpacker the stream so far, and returns when it has taken all of it. */
static void feed(int out)
{
    char block[4096];
    ssize_t size = pread(stream, block, sizeof(block), 0);
    int waiting = 1;

    assert_true(size > 0 && write_all(out, block, (size_t)size) == 0);
    for (int tries = 0; waiting && tries < 30000; tries++)
        assert_true(usleep(1000) == 0 && ioctl(out, FIONREAD, &waiting) == 0);
    assert_int_equal(waiting, 0);
    clear_stream();
}

TEST(the_unpacker_stays_in_the_top_when_names_change_under_it)
{
    int ends[2];

    make_canary();
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    pid_t child = fork();
    if (child == 0) {
        close(ends[1]);
        _exit(archive_unpack(ends[0], AT_FDCWD, "to", 0, &unpacked, &err) == 0 ||
              !strstr(err.message, "cannot link d/b: its first name is now another file's"));
    }
    begin();
    add_file("a", true);
    ADD("d", "", RECORD_DIRECTORY);
    ADD("", "", RECORD_SKIPPED);
    feed(ends[1]);
    assert_shell("mv to/d to/moved; ln -s ../outside to/d; ln -f outside/canary to/a");
    add_file("canary", false);
    ADD("b", "", RECORD_HARD_LINK);
    feed(ends[1]);
    close(ends[0]);
    close(ends[1]);
    assert_child_succeeds(child);
    assert_shell("test $(ls to/moved) = canary");
    assert_harmless();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARCHIVE_TEST(a_name_is_one_component),
        ARCHIVE_TEST(no_link_is_followed_or_written_through),
        ARCHIVE_TEST(a_hard_link_names_only_a_file_of_this_stream),
        ARCHIVE_TEST(impossible_records_are_refused),
        ARCHIVE_TEST(the_memory_for_hard_links_is_bounded),
        ARCHIVE_TEST(a_stream_that_is_cut_anywhere_fails_and_leaves_files_whole),
        ARCHIVE_TEST(a_refused_write_keeps_the_old_file),
        ARCHIVE_TEST(a_file_may_shrink_or_grow_while_it_is_packed),
        ARCHIVE_TEST(the_packer_stays_in_the_top_when_names_change_under_it),
        ARCHIVE_TEST(the_unpacker_stays_in_the_top_when_names_change_under_it),
    };

    return cmocka_run_group_tests(tests, become_ordinary_user, NULL);
}
