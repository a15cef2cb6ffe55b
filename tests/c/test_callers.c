/* Many threads use one model at once, while others load and free their own. This is the test that
 * is built with ThreadSanitizer. */
#include "trial.h"

#include <pthread.h>
#include <stdatomic.h>

/* More shapes than a model keeps plans for, so that plans are dropped while others run. */
enum { CALLERS = 4, SHAPES = 72, THREADS = 2 };

typedef struct {
    const char *path;
    lanner_model *model;
    size_t shapes;
    tensor_set inputs[SHAPES], expected[SHAPES];
    atomic_size_t arrivals, mistakes;
} crowd;

static void check_shape(crowd *all, lanner_model *model, size_t shape) {
    const tensor_set *inputs = &all->inputs[shape];
    tensor_set found;
    lanner_summary summary;
    run_trial(model, inputs, &found, NULL);
    all->mistakes += !same_results(&all->expected[shape], &found);
    all->mistakes += lanner_describe(model, inputs->tensors, inputs->count, &summary, NULL, NULL,
                                     NULL) != LANNER_OK;
    free_tensor_set(&found);
}

/* Callers go in pairs, which want the same new plan at about the same moment. */
static void *call_model(void *context) {
    crowd *all = context;
    const size_t first = all->arrivals++ / 2 * all->shapes / 2;
    for (size_t i = 0; i < all->shapes; i++)
        check_shape(all, all->model, (first + i) % all->shapes);
    lanner_model *own = NULL;
    if (load_trial(all->path, THREADS, &own, NULL) == LANNER_OK) check_shape(all, own, first);
    else all->mistakes++;
    lanner_model_free(own);
    return NULL;
}

static void check_crowd(const char *path, size_t shapes) {
    crowd *all = test_calloc(1, sizeof *all);
    all->path = path;
    all->shapes = shapes;
    lanner_error error;
    lanner_model *alone;
    expect_ok(load_trial(path, 1, &alone, &error), &error);
    for (size_t i = 0; i < shapes; i++) {
        /* The first is large enough to be shared among threads. */
        all->inputs[i] = make_trial_inputs(alone, 1 + (int64_t)i % 8, i ? 2 + (int64_t)i / 8 : 64);
        expect_ok(run_trial(alone, &all->inputs[i], &all->expected[i], &error), &error);
    }
    lanner_model_free(alone);

    expect_ok(load_trial(path, THREADS, &all->model, &error), &error);
    pthread_t callers[CALLERS];
    for (int i = 0; i < CALLERS; i++)
        assert_int_equal(pthread_create(&callers[i], NULL, call_model, all), 0);
    for (int i = 0; i < CALLERS; i++) pthread_join(callers[i], NULL);
    lanner_model_free(all->model);
    assert_int_equal(all->mistakes, 0);
    for (size_t i = 0; i < shapes; i++) {
        free_tensor_set(&all->inputs[i]);
        free_tensor_set(&all->expected[i]);
    }
    test_free(all);
}

static void callers_share_a_model_over_many_shapes(void **state) {
    (void)state;
    check_crowd(NULL, SHAPES);
}

static void callers_share_a_static_model_over_many_batches(void **state) {
    (void)state;
    check_crowd(DIGITS_PATH, 8);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(callers_share_a_model_over_many_shapes),
        cmocka_unit_test(callers_share_a_static_model_over_many_batches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
