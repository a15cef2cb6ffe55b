/* What planning costs, and what the cache keeps, where shapes depend on data. */
#include "runtime/plan.h"
#include "support.h"

#include <stdio.h>

static void add_node(lanner_builder *chain, const char *kind, const char *first, const char *second,
                     const char *output) {
    const char *inputs[] = {first, second};
    lanner_builder_node(chain, &(lanner_node){kind, NULL, inputs, second ? 2 : 1, &output, 1});
}

/* Each level keeps the numbers above the input's least, and takes 1 from them. */
static lanner_model *make_chain(int levels) {
    lanner_builder *chain = lanner_builder_create();
    lanner_builder_input(chain, &(lanner_tensor){"x0", LANNER_FLOAT32, 1, {LANNER_UNKNOWN}});
    lanner_builder_constant(chain, &(lanner_tensor){"one", LANNER_FLOAT32, .data = (float[]){1}});
    add_node(chain, "ReduceMin", "x0", NULL, "least");
    char x[20], above[20], kept[20], y[20];
    for (int i = 0; i < levels; i++) {
        snprintf(x, sizeof x, "x%d", i);
        snprintf(above, sizeof above, "above%d", i);
        snprintf(kept, sizeof kept, "kept%d", i);
        snprintf(y, sizeof y, "x%d", i + 1);
        add_node(chain, "Greater", x, "least", above);
        add_node(chain, "Compress", x, above, kept);
        add_node(chain, "Sub", kept, "one", y);
    }
    lanner_builder_output(chain, y);
    lanner_model *model;
    lanner_error error;
    expect_ok(lanner_builder_finish(chain, &(lanner_options){.threads = 1}, &model, &error),
              &error);
    return model;
}

/* The second number drops out at a level of its own. */
static void run_chain(lanner_model *model, int levels, int drops_at) {
    float numbers[] = {0, (float)drops_at, (float)levels + 7};
    lanner_tensor y;
    lanner_error error;
    expect_ok(lanner_run(model, &(lanner_tensor){"x0", LANNER_FLOAT32, 1, {3}, numbers}, 1, &y,
                         NULL, &error),
              &error);
    assert_int_equal(lanner_tensor_count(&y), 1);
    expect_close("y", (float[]){7}, y.data, 1, 0);
    lanner_tensor_free(&y);
}

static size_t planned_bytes(const lanner_model *model) {
    size_t bytes = 0;
    for (const plan *entry = model->plans.newest; entry; entry = entry->older)
        bytes += entry->memory.bytes;
    return bytes;
}

static void ten_times_the_levels_take_ten_times_the_plans(void **state) {
    (void)state;
    size_t bytes[2];
    for (int i = 0, levels = 100; i < 2; i++, levels *= 10) {
        lanner_model *model = make_chain(levels);
        run_chain(model, levels, 50);
        assert_int_equal(model->plans.count, levels + 1);
        bytes[i] = planned_bytes(model);
        const plan *first = model->plans.oldest;
        run_chain(model, levels, 50);
        assert_int_equal(model->plans.count, levels + 1);
        assert_ptr_equal(model->plans.oldest, first);
        lanner_model_free(model);
    }
    assert_in_range(bytes[1], bytes[0], 13 * bytes[0]);
}

static void data_that_keeps_changing_fills_no_more_than_a_few_runs(void **state) {
    (void)state;
    enum { LEVELS = 70 };
    lanner_model *model = make_chain(LEVELS);
    for (int drops_at = 0; drops_at < LEVELS; drops_at += 3) run_chain(model, LEVELS, drops_at);
    assert_in_range(model->plans.count, LEVELS, MAX_CACHED_PLANS + 4 * LEVELS);
    lanner_model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ten_times_the_levels_take_ten_times_the_plans),
        cmocka_unit_test(data_that_keeps_changing_fills_no_more_than_a_few_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
