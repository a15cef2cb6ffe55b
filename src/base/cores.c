/* Keeps threads on the big or on the little cores. */
#include "base/cores.h"

#include "base/machine.h"
#include "base/sizes.h"
#include "base/team.h"

#include <limits.h>
#include <sched.h>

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
