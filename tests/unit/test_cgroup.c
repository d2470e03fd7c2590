/* The parts of src/runtime/cgroup that need no cgroup: the kernel's tables, sweeping, D-Bus. */
#include "unit.h"

#include "base/io.h"
#include "runtime/cgroup/dbus.h"
#include "runtime/cgroup/directory.h"
#include "runtime/cgroup/hierarchy.h"
#include "runtime/cgroup/placement.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define V2_MOUNT "30 1 0:26 / /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw,nsdelegate\n"
#define V1_MOUNTS                                                                                  \
    "31 1 0:27 / /c/cpuset rw - cgroup cgroup rw,cpuset\n"                                         \
    "32 1 0:28 / /c/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"                               \
    "33 1 0:29 /box /c/my\\040memory rw - cgroup cgroup rw,memory\n"

/* "" if it is not found. */
static const char *locate(enum controller controller, const char *cgroups, const char *mounts)
{
    static struct hierarchy found;
    FILE *first = fmemopen((void *)cgroups, strlen(cgroups), "r");
    FILE *second = fmemopen((void *)mounts, strlen(mounts), "r");

    assert_true(first && second);
    bool is_found = hierarchy_parse(&found, controller, first, second);
    assert_int_equal(fclose(first) + fclose(second), 0);
    return is_found ? found.own : "";
}

TEST(each_controller_is_found_in_its_own_hierarchy)
{
    const char *own = "0::/a:b\n5:cpuset:/x\n4:cpu,cpuacct:/\n3:memory:/box/job\n";

    assert_string_equal(locate(CONTROLLER_CPU, own, V1_MOUNTS V2_MOUNT), "/c/cpu,cpuacct");
    assert_string_equal(locate(CONTROLLER_MEMORY, own, V1_MOUNTS V2_MOUNT), "/c/my memory/job");
    assert_string_equal(locate(CONTROLLER_PIDS, own, V1_MOUNTS V2_MOUNT), "/sys/fs/cgroup/a:b");
}

TEST(a_cgroup_that_no_mount_shows_is_not_found)
{
    assert_string_equal(locate(CONTROLLER_MEMORY, "3:memory:/boxes\n", V1_MOUNTS V2_MOUNT), "");
    assert_string_equal(locate(CONTROLLER_MEMORY, "0::/../out\n", V2_MOUNT), "");
    assert_string_equal(locate(CONTROLLER_PIDS, "0::/\n", V1_MOUNTS), "");
    assert_string_equal(locate(CONTROLLER_PIDS, "0::/\n", "1 2 - cgroup2\n - \n"), "");
    assert_string_equal(locate(CONTROLLER_PIDS, "nonsense\n", V2_MOUNT), "");
}

/* A live run's cgroup is empty too until its command joins, so only the lock can save it. */
TEST(a_sweep_takes_only_what_is_ours_and_unlocked)
{
    char path[] = "/tmp/pinfold-test.XXXXXX";
    const char *namesake = "pinfold-0123456789abcdef.scope";
    struct directory live;
    struct directory stale;

    assert_non_null(mkdtemp(path));
    OWNED_FD int parent = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    assert_int_equal(directory_make(&live, parent), 0);
    assert_int_equal(directory_make(&stale, parent), 0);
    assert_int_equal(mkdirat(parent, namesake, 0700), 0);
    fd_close(&stale.fd);

    directory_sweep(parent);
    assert_int_equal(faccessat(parent, stale.name.text, F_OK, 0), -1);
    assert_int_equal(faccessat(parent, live.name.text, F_OK, 0), 0);
    assert_int_equal(unlinkat(parent, namesake, AT_REMOVEDIR), 0);
    directory_remove(&live, parent);
    assert_int_equal(rmdir(path), 0);
}

#define WELCOME "DATA\r\nOK 0123\r\n"
#define REPLY "l\2\1\1\0\0\0\0\1\0\0\0\10\0\0\0\5\1u\0\1\0\0\0"
#define DENIAL "l\3\1\1\13\0\0\0\1\0\0\0\10\0\0\0\5\1u\0\1\0\0\0\6\0\0\0denied\0"

/* The unit has three letters and the result four. */
#define JOB_REMOVED(unit, result)                                                                  \
    "l\4\1\1\35\0\0\0\2\0\0\0\43\0\0\0\10\1g\0\4uoss\0\0\0\0\0\0\0"                                \
    "\3\1s\0\12\0\0\0JobRemoved\0\0\0\0\0\0"                                                       \
    "\7\0\0\0\1\0\0\0/\0\0\0\3\0\0\0" unit "\0\4\0\0\0" result "\0"

/* What scope_request makes of a manager that says this and then nothing; "" for success. */
static const char *converse(const char *answer, size_t size)
{
    static struct error err;
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    OWNED_FD int client = ends[0];
    OWNED_FD int manager = ends[1];
    assert_int_equal(write_all(manager, answer, size), 0);
    return scope_request(client, "our", 300, &err) == 0 ? "" : err.message;
}

#define CONVERSE(answer) converse(answer, sizeof(answer) - 1)

TEST(a_scope_exists_only_once_its_own_job_is_done)
{
    assert_string_equal(
        CONVERSE(WELCOME REPLY JOB_REMOVED("its", "gone") JOB_REMOVED("our", "done")), "");
    assert_non_null(strstr(CONVERSE(WELCOME REPLY JOB_REMOVED("its", "done")), "timed out"));
}

TEST(a_manager_that_refuses_is_quoted)
{
    assert_non_null(strstr(CONVERSE(WELCOME DENIAL), "no scope: denied"));
    assert_non_null(strstr(CONVERSE(WELCOME REPLY JOB_REMOVED("our", "lost")), "no scope: lost"));
    assert_non_null(strstr(CONVERSE("REJECTED\r\n"), "Permission denied"));
    assert_non_null(strstr(CONVERSE(WELCOME "l\4\1\1\0\0\0\177\1\0\0\0\0\0\0\0"), "Protocol"));
}

TEST(the_call_states_its_own_size)
{
    char unit[64] = "";
    struct dbus_call call;

    for (size_t i = 0; i < sizeof(unit) - 1; i++) {
        unit[i] = 'a';
        dbus_call_start_scope(&call, unit);
        assert_int_equal(dbus_message_size((struct span){call.data, call.size}), call.size);
    }
}

TEST(a_damaged_message_is_read_within_its_bounds)
{
    static const char WHOLE[] = JOB_REMOVED("our", "lost");
    uint64_t seed = 1;

    for (int round = 0; round < 50000; round++) {
        size_t size = sizeof(WHOLE) - 1 - (round % 4 ? 0 : random_below(&seed, sizeof(WHOLE) - 1));
        OWNED_MEMORY char *data = malloc(size);
        struct span reason = {0};
        assert_non_null(data);
        memcpy(data, WHOLE, size);
        data[random_below(&seed, size)] = (char)random_below(&seed, 256);
        enum dbus_news news = dbus_read_news((struct span){data, size}, "our", &reason);
        assert_int_not_equal(news, DBUS_STARTED);
        if (news == DBUS_FAILED && reason.size > 0)
            assert_true(reason.data >= data && reason.data + reason.size <= data + size);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_controller_is_found_in_its_own_hierarchy),
        cmocka_unit_test(a_cgroup_that_no_mount_shows_is_not_found),
        cmocka_unit_test(a_sweep_takes_only_what_is_ours_and_unlocked),
        cmocka_unit_test(a_scope_exists_only_once_its_own_job_is_done),
        cmocka_unit_test(a_manager_that_refuses_is_quoted),
        cmocka_unit_test(the_call_states_its_own_size),
        cmocka_unit_test(a_damaged_message_is_read_within_its_bounds),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
