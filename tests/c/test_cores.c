/* Cgroup quotas, telling big cores from little ones, and moving the team between them. */
#include "support.h"

#include "base/cores.h"
#include "base/limits.h"
#include "base/team.h"

#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void write_with_folders(const char *name, const char *text) {
    char folder[256];
    for (const char *slash = name; (slash = strchr(slash, '/')); slash++) {
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - name), name);
        mkdir(folder, 0700);
    }
    FILE *file = fopen(name, "w");
    assert_non_null(file);
    fprintf(file, "%s\n", text);
    fclose(file);
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

/* Lays out made-up cgroups in a scratch folder. `files` holds names and contents in turn. */
static long cores_in_groups(const char *membership, const char *const *files) {
    char scratch[] = "/tmp/lanner-cgroups-XXXXXX";
    assert_non_null(mkdtemp(scratch));
    assert_int_equal(chdir(scratch), 0);
    if (membership) write_with_folders("membership", membership);
    for (; *files; files += 2) write_with_folders(files[0], files[1]);
    const long cores = quota_cores("membership", ".");
    assert_int_equal(chdir("/"), 0);
    assert_int_equal(nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    return cores;
}
#define EXPECT_CORES(cores, membership, ...)                                                       \
    assert_int_equal(cores_in_groups(membership, (const char *[]){__VA_ARGS__, NULL}), cores)

static void reads_quotas_of_version_2(void **state) {
    (void)state;
    EXPECT_CORES(2, "0::/", "cpu.max", "150000 100000");
    EXPECT_CORES(1, "0::/", "cpu.max", "1000 100000");
    EXPECT_CORES(MAX_THREADS, "0::/", "cpu.max", "max 100000");
    EXPECT_CORES(3, "0::/a/b:c", "a/b:c/cpu.max", "150000 50000", "a/cpu.max", "800000 100000");
    EXPECT_CORES(4, "0::/a/b/c", "a/b/c/cpu.max", "max 100000", "a/cpu.max", "400000 100000");
    EXPECT_CORES(MAX_THREADS, "0::/a", "other/cpu.max", "1 1", "a/below/cpu.max", "1 1");
}

static void reads_quotas_of_version_1(void **state) {
    (void)state;
    const char *membership = "5:cpuset:/other\n4:cpuacct,cpu:/a/b\n1:name=systemd:/other\n0::/a/b";
    EXPECT_CORES(3, membership, "cpu/cpu.cfs_quota_us", "250000", "cpu/cpu.cfs_period_us",
                 "100000");
    EXPECT_CORES(2, membership, "cpu/a/b/cpu.cfs_quota_us", "100000", "cpu/a/b/cpu.cfs_period_us",
                 "50000");
    EXPECT_CORES(5, membership, "cpu/a/b/cpu.cfs_quota_us", "-1", "cpu/a/b/cpu.cfs_period_us",
                 "100000", "cpu/a/cpu.cfs_quota_us", "500000", "cpu/a/cpu.cfs_period_us", "100000");
    EXPECT_CORES(MAX_THREADS, membership, "cpu/other/cpu.cfs_quota_us", "1",
                 "cpu/other/cpu.cfs_period_us", "1");
}

static void takes_unreadable_groups_for_no_quota(void **state) {
    (void)state;
    EXPECT_CORES(MAX_THREADS, NULL, "other", "");
    EXPECT_CORES(MAX_THREADS, "nonsense\n0:\n0::/", "cpu.max", "100000 0");
    EXPECT_CORES(MAX_THREADS, "0::/", "cpu.max", "");
}

static void splits_only_unlike_cores(void **state) {
    (void)state;
    const long phone[] = {1800000, 1800000, 2420000, 2840000};
    const long least = least_big_speed(phone, 4);
    assert_true(phone[1] < least && least <= phone[2]);
    assert_int_equal(least_big_speed((long[]){4950000, 5100000}, 2), 0);
    assert_int_equal(least_big_speed((long[]){0, 3000000}, 2), 0);
}

static void do_nothing(void *context, int worker) { (void)context, (void)worker; }

static void pin_to_one_core(pthread_t thread, void *visited) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(pthread_setaffinity_np(thread, sizeof one, &one), 0);
    ++*(int *)visited;
}

static void expect_cores(pthread_t thread, void *count) {
    cpu_set_t allowed;
    assert_int_equal(pthread_getaffinity_np(thread, sizeof allowed, &allowed), 0);
    assert_int_equal(CPU_COUNT(&allowed), *(int *)count);
}

static void moves_workers_that_have_started(void **state) {
    (void)state;
    int visited = 0, big = lanner_count_cores(LANNER_BIG_CORES);
    team_run(3, do_nothing, NULL);
    visit_workers(pin_to_one_core, &visited);
    assert_int_equal(visited, 2);
    assert_int_equal(lanner_use_cores(LANNER_BIG_CORES, NULL), LANNER_OK);
    visit_workers(expect_cores, &big);
    assert_int_equal(lanner_use_cores((lanner_cores)3, NULL), LANNER_INVALID_ARGUMENT);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(reads_quotas_of_version_2),
                                       cmocka_unit_test(reads_quotas_of_version_1),
                                       cmocka_unit_test(takes_unreadable_groups_for_no_quota),
                                       cmocka_unit_test(splits_only_unlike_cores),
                                       cmocka_unit_test(moves_workers_that_have_started)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
