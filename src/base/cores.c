/* Counts the cores that the process may use, and keeps threads on the big or on the little ones. */
#include "base/cores.h"

#include "base/limits.h"
#include "base/sizes.h"
#include "base/status.h"
#include "base/team.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The first or second number in the file folder/name; 0 if there is none, as for "max". */
static long read_number(const char *folder, const char *name, bool second) {
    char path[PATH_MAX + 32], line[64], *rest;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    const bool is_read = fgets(line, sizeof line, file);
    fclose(file);
    if (!is_read) return 0;
    const long first = strtol(line, &rest, 10);
    return second ? strtol(rest, NULL, 10) : first;
}

/* ---- Quotas ---- */

/* A container may have its own group mounted as the root, so the folders need not all exist. */
static long quota_from_group_up(const char *mount, const char *group, bool is_version_2) {
    char folder[PATH_MAX];
    const int root = snprintf(folder, sizeof folder, "%s%s", mount, is_version_2 ? "" : "/cpu");
    snprintf(folder + root, sizeof folder - (size_t)root, "%s", group);
    long cores = MAX_THREADS;
    for (char *end = folder + strlen(folder); end; end = strrchr(folder + root, '/')) {
        *end = '\0';
        const long quota =
            read_number(folder, is_version_2 ? "cpu.max" : "cpu.cfs_quota_us", false);
        if (quota <= 0) continue;
        const long period =
            read_number(folder, is_version_2 ? "cpu.max" : "cpu.cfs_period_us", is_version_2);
        if (period > 0) cores = MIN(cores, divide_up(quota, period));
    }
    return cores;
}

static bool lists_cpu(char *controllers) {
    while (controllers)
        if (strcmp(strsep(&controllers, ","), "cpu") == 0) return true;
    return false;
}

/* A line is "4:cpu,cpuacct:/group" in version 1, and "0::/group" in version 2. */
long quota_cores(const char *membership, const char *mount) {
    FILE *file = fopen(membership, "re");
    long cores = MAX_THREADS;
    if (!file) return cores;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        char *group = line;
        strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        if (!group) continue;
        const bool is_version_2 = !*controllers;
        if (!is_version_2 && !lists_cpu(controllers)) continue;
        const long allowed = quota_from_group_up(mount, strsep(&group, "\n"), is_version_2);
        cores = MIN(cores, allowed);
    }
    fclose(file);
    return cores;
}

int available_cores(void) {
    long cores = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef CPU_COUNT
    cpu_set_t mask;
    if (sched_getaffinity(0, sizeof mask, &mask) == 0) cores = CPU_COUNT(&mask);
#endif
    return (int)clamp(cores, 1, quota_cores("/proc/self/cgroup", "/sys/fs/cgroup"));
}

/* ---- Big and little cores ---- */

/* Cores of one design differ by a few percent. */
long least_big_speed(const long *speeds, int count) {
    long slowest = LONG_MAX, fastest = 0;
    for (int i = 0; i < count; i++) {
        slowest = MIN(slowest, speeds[i]);
        fastest = MAX(fastest, speeds[i]);
    }
    return slowest > 0 && slowest < fastest - fastest / 10 ? (slowest + fastest) / 2 : 0;
}

static bool is_kind(lanner_cores kind) { return (unsigned)kind <= LANNER_BIG_CORES; }

static lanner_status refuse_kind(lanner_cores kind, lanner_error *error) {
    return fail(error ? error : &(lanner_error){0}, LANNER_INVALID_ARGUMENT,
                "expected all (0), little (1) or big (2) cores, found %d", (int)kind);
}

#ifdef CPU_COUNT
static cpu_set_t cores_of[LANNER_BIG_CORES + 1];

/* The highest clock rate in kHz, or 0 if the system does not tell. */
static long core_speed(int core) {
    char folder[64];
    snprintf(folder, sizeof folder, "/sys/devices/system/cpu/cpu%d/cpufreq", core);
    return read_number(folder, "cpuinfo_max_freq", false);
}

static void sort_cores(void) {
    sched_getaffinity(0, sizeof(cpu_set_t), &cores_of[LANNER_ALL_CORES]);
    long speeds[CPU_SETSIZE];
    int numbers[CPU_SETSIZE], count = 0;
    for (int core = 0; core < CPU_SETSIZE; core++) {
        if (!CPU_ISSET(core, &cores_of[LANNER_ALL_CORES])) continue;
        speeds[count] = core_speed(core);
        numbers[count++] = core;
    }
    const long least = count ? least_big_speed(speeds, count) : 0;
    for (int i = 0; i < count; i++)
        CPU_SET(numbers[i], &cores_of[speeds[i] < least ? LANNER_LITTLE_CORES : LANNER_BIG_CORES]);
}

int lanner_count_cores(lanner_cores kind) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, sort_cores);
    return is_kind(kind) ? CPU_COUNT(&cores_of[kind]) : 0;
}

static void move_worker(pthread_t thread, void *cores) {
    pthread_setaffinity_np(thread, sizeof(cpu_set_t), cores);
}

lanner_status lanner_use_cores(lanner_cores kind, lanner_error *error) {
    if (!is_kind(kind)) return refuse_kind(kind, error);
    cpu_set_t *cores = &cores_of[lanner_count_cores(kind) ? kind : LANNER_ALL_CORES];
    if (sched_setaffinity(0, sizeof *cores, cores) != 0)
        return fail(error ? error : &(lanner_error){0}, LANNER_DEVICE_ERROR,
                    "the system does not allow those cores");
    visit_workers(move_worker, cores);
    return LANNER_OK;
}
#else
int lanner_count_cores(lanner_cores kind) {
    return is_kind(kind) && kind != LANNER_LITTLE_CORES ? available_cores() : 0;
}

lanner_status lanner_use_cores(lanner_cores kind, lanner_error *error) {
    return is_kind(kind) ? LANNER_OK : refuse_kind(kind, error);
}
#endif
