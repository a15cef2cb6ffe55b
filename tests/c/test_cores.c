/* Telling big cores from little ones, and moving the team between them. */
#include "support.h"

#include "base/cores.h"
#include "base/team.h"

#include <sched.h>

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
    const struct CMUnitTest tests[] = {cmocka_unit_test(splits_only_unlike_cores),
                                       cmocka_unit_test(moves_workers_that_have_started)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
