/* If, which expands to one of its branches, and the record of Loop. */
#include "ops/control.h"

#include "ops/elements.h"

static void expand_if(builder *build, const node *self, value **outputs) {
    const if_settings *settings = self->settings;
    const value *condition = self->inputs[0];
    if (condition->count != 1) {
        build_fail(build, LANNER_INVALID_SHAPE, "expected a condition of one element, found %zu",
                   condition->count);
        return;
    }
    const graph *branch = read_integer(condition->type, condition->data, 0) ? settings->then_branch
                                                                            : settings->else_branch;
    if (branch->output_count == self->output_count)
        inline_graph(build, branch, self->inputs + 1, outputs);
    else
        build_fail(build, LANNER_INVALID_MODEL, "expected a branch with %zu outputs, found %zu",
                   self->output_count, branch->output_count);
}

const operator_record if_operator = {.name = "If",
                                     .settings_size = sizeof(if_settings),
                                     .required_inputs = 1,
                                     .expand = expand_if,
                                     .known_inputs = 1};

const operator_record loop_operator = {
    .name = "Loop", .settings_size = sizeof(loop_settings), .input_slots = 2};
