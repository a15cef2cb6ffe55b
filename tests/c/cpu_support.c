/* Runs recipes on each instruction set and on various numbers of threads. */
#include "cpu_support.h"

#include "base/machine.h"

#include <stdio.h>
#include <stdlib.h>

void expect_tuned(network_recipe *recipe, struct wishes wished, int rounds, const char *kernel,
                  float tolerance) {
    static const int thread_counts[] = {1, 2, 3, 7, 16};
    static uint64_t seed;
    const char *more = getenv("LANNER_TEST_ROUNDS");
    step_census census = {kernel, !kernel};
    wish = wished;
    for (long round = 0; round < rounds * (more ? strtol(more, NULL, 10) : 1); round++) {
        lanner_tensor expected, found;
        lanner_error error;
        expect_ok(run_recipe(recipe, ++seed, (lanner_options){.reference = true}, NULL, &expected,
                             &error),
                  &error);
        for (instruction_set isa = 0; isa < ISA_COUNT; isa++) {
            if (!isa_supported(isa)) continue;
            const int threads = thread_counts[(seed + isa) % COUNT_OF(thread_counts)];
            setenv("LANNER_ISA", isa_name(isa), true);
            expect_ok(run_recipe(recipe, seed, (lanner_options){.threads = threads}, &census,
                                 &found, &error),
                      &error);
            char label[sizeof(shape_text) + 64];
            snprintf(label, sizeof label, "seed %d, %s, %d threads, %s", (int)seed, isa_name(isa),
                     threads, first_input_shape().text);
            assert_int_equal(lanner_tensor_count(&found), lanner_tensor_count(&expected));
            expect_close(label, expected.data, found.data, lanner_tensor_count(&found), tolerance);
            lanner_tensor_free(&found);
        }
        lanner_tensor_free(&expected);
    }
    forget_inputs();
    assert_true(census.has_wanted);
}
