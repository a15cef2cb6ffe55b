/* Fails each allocation in turn, and the start of threads. Each call must then succeed with the
 * right result or say that memory ran out, leak nothing, and leave the model usable.
 *
 * Arguments, if there are any, name the models to try. */
#include "trial.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

/* ---- What the linker puts between the library and the system ---- */

static atomic_long allowed = -1; /* allocations before the one that fails; negative: none does */
static atomic_long held;         /* blocks and mappings */
static atomic_int threads_allowed, threads_refused;

static bool refuse(void) {
    if (atomic_fetch_sub(&allowed, 1) != 0) return false;
    errno = ENOMEM;
    return true;
}

static void *counted(void *block) {
    held += block != NULL;
    return block;
}

void *__real_malloc(size_t size);
void *__wrap_malloc(size_t size) { return refuse() ? NULL : counted(__real_malloc(size)); }

void *__real_calloc(size_t count, size_t size);
void *__wrap_calloc(size_t count, size_t size) {
    return refuse() ? NULL : counted(__real_calloc(count, size));
}

void *__real_realloc(void *block, size_t size);
void *__wrap_realloc(void *block, size_t size) {
    if (refuse()) return NULL;
    return block ? __real_realloc(block, size) : counted(__real_malloc(size));
}

int __real_posix_memalign(void **block, size_t alignment, size_t size);
int __wrap_posix_memalign(void **block, size_t alignment, size_t size) {
    const int result = refuse() ? ENOMEM : __real_posix_memalign(block, alignment, size);
    held += result == 0;
    return result;
}

void __real_free(void *block);
void __wrap_free(void *block) {
    held -= block != NULL;
    __real_free(block);
}

void *__real_mmap(void *place, size_t size, int access, int flags, int file, off_t offset);
void *__wrap_mmap(void *place, size_t size, int access, int flags, int file, off_t offset) {
    void *mapping = refuse() ? MAP_FAILED : __real_mmap(place, size, access, flags, file, offset);
    held += mapping != MAP_FAILED;
    return mapping;
}

int __real_munmap(void *mapping, size_t size);
int __wrap_munmap(void *mapping, size_t size) {
    held--;
    return __real_munmap(mapping, size);
}

typedef void *thread_main(void *argument);
int __real_pthread_create(pthread_t *thread, const pthread_attr_t *traits, thread_main *start,
                          void *argument);
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *traits, thread_main *start,
                          void *argument) {
    if (threads_allowed-- > 0) return __real_pthread_create(thread, traits, start, argument);
    threads_refused++;
    return EAGAIN;
}

/* ---- Trials ---- */

enum { THREADS = 3, BATCH = 2 };

typedef struct {
    const char *path;
    tensor_set inputs, expected;
} trial;

static lanner_model *load_unhindered(const char *path, int threads) {
    lanner_model *model;
    lanner_error error;
    expect_ok(load_trial(path, threads, &model, &error), &error);
    return model;
}

static trial begin_trial(const char *path, int64_t side, int threads) {
    lanner_model *model = load_unhindered(path, threads);
    trial test = {path, make_trial_inputs(model, BATCH, side)};
    lanner_error error;
    expect_ok(run_trial(model, &test.inputs, &test.expected, &error), &error);
    lanner_model_free(model);
    return test;
}

static void end_trial(trial *test) {
    free_tensor_set(&test->inputs);
    free_tensor_set(&test->expected);
}

/* A run that succeeds must be right. */
static lanner_status run_and_check(const trial *test, lanner_model *model, lanner_error *error) {
    tensor_set found;
    const lanner_status status = run_trial(model, &test->inputs, &found, error);
    assert_true(status != LANNER_OK || same_results(&test->expected, &found));
    free_tensor_set(&found);
    return status;
}

/* Returns whether the load and the runs got as far as allocation number `turn`. */
static bool survive_failure(const trial *test, long turn) {
    const long held_before = held;
    lanner_model *model = NULL;
    lanner_error error = {0};
    allowed = turn;
    lanner_status status = load_trial(test->path, THREADS, &model, &error);
    for (int run = 0; run < 2 && status == LANNER_OK; run++) /* the second has its plan made */
        status = run_and_check(test, model, &error);
    const bool reached = allowed < 0;
    allowed = -1;
    if (status != LANNER_OK && (status != LANNER_OUT_OF_MEMORY || !error.message[0]))
        fail_test("allocation %ld gave status %d: %s", turn, status, error.message);
    if (status != LANNER_OK && model) expect_ok(run_and_check(test, model, &error), &error);
    lanner_model_free(model);
    if (held > held_before) fail_test("allocation %ld leaked %ld blocks", turn, held - held_before);
    return reached;
}

static void each_allocation_may_fail(void **path) {
    threads_allowed = THREADS;
    trial test = begin_trial(*path, 8, THREADS);
    long turn = 0;
    while (survive_failure(&test, turn)) turn++;
    assert_true(turn > 3);
    end_trial(&test);
}

static void threads_may_fail_to_start(void **state) {
    (void)state;
    trial test = begin_trial(NULL, 64, 1);
    for (int started = 0; started < 2; started++) {
        threads_allowed = started;
        threads_refused = 0;
        lanner_model *model = load_unhindered(NULL, THREADS);
        lanner_error error;
        expect_ok(run_and_check(&test, model, &error), &error);
        lanner_model_free(model);
        assert_true(threads_refused > 0);
    }
    end_trial(&test);
}

int main(int count, char **arguments) {
    /* Threads last as long as the process, so their test comes first. */
    const struct CMUnitTest usual[] = {
        cmocka_unit_test(threads_may_fail_to_start),
        cmocka_unit_test_prestate(each_allocation_may_fail, NULL),
        cmocka_unit_test_prestate(each_allocation_may_fail, DIGITS_PATH),
    };
    int failures = count > 1 ? 0 : cmocka_run_group_tests(usual, NULL, NULL);
    for (int i = 1; i < count; i++) {
        const struct CMUnitTest named[] = {
            {arguments[i], each_allocation_may_fail, NULL, NULL, arguments[i]}};
        failures += cmocka_run_group_tests(named, NULL, NULL);
    }
    return failures != 0;
}
