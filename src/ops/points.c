/* Presents a node to src/points as a call. An operator that drops rows has their count as one more
 * output, by which the others are then trimmed. */
#include "ops/points.h"

#include "ops/trim.h"

typedef struct {
    const point_operator *op;
    point_settings settings;
} node_settings;

/* `tensors` is room for the inputs. `data` is NULL before a run. */
static point_call call_for(const node *self, const void *const *data, lanner_tensor *tensors,
                           lanner_error *error) {
    point_call call = {((const node_settings *)self->settings)->settings, .error = error};
    for (size_t i = 0; i < MAX_POINT_OPERANDS; i++) {
        if (!self->inputs[i]) continue;
        tensors[i] = value_as_tensor(self->inputs[i], data ? data[i] : NULL);
        call.inputs[i] = &tensors[i];
    }
    return call;
}

static lanner_status points_shape(node *self, lanner_error *error) {
    const point_operator *op = ((const node_settings *)self->settings)->op;
    lanner_tensor inputs[MAX_POINT_OPERANDS];
    point_call call = call_for(self, NULL, inputs, error);
    if (op->shape(&call)) return blame_node(error, self->kind, self->name);
    for (size_t i = 0; i < op->output_count; i++)
        set_shape(self->outputs[i], call.outputs[i].type, call.outputs[i].rank,
                  call.outputs[i].shape);
    if (op->drops_rows) set_shape(self->outputs[op->output_count], LANNER_INT64, 0, (int64_t[]){0});
    return LANNER_OK;
}

static lanner_status points_reference(const operands *given, lanner_error *error) {
    const node *self = given->node;
    const point_operator *op = ((const node_settings *)self->settings)->op;
    lanner_tensor inputs[MAX_POINT_OPERANDS];
    point_call call = call_for(self, given->inputs, inputs, error);
    call.threads = MAX(given->threads, 1);
    for (size_t i = 0; i < op->output_count; i++)
        call.outputs[i] = value_as_tensor(self->outputs[i], given->outputs[i]);
    if (run_point_operator(op, &call)) return blame_node(error, self->kind, self->name);
    if (op->drops_rows) *(int64_t *)given->outputs[op->output_count] = call.outputs[0].shape[0];
    return LANNER_OK;
}

static bool points_keep_items_apart(const node *self) {
    for (size_t i = 0; i < self->input_count; i++)
        if (self->inputs[i] && is_constant(self->inputs[i]) && self->inputs[i]->rank) return false;
    return ((const node_settings *)self->settings)->op->batched;
}

const operator_record points_operator = {.name = "Points",
                                         .settings_size = sizeof(node_settings),
                                         .input_slots = MAX_POINT_OPERANDS,
                                         .shape = points_shape,
                                         .reference = points_reference,
                                         .kernel = "points",
                                         .keeps_items_apart = points_keep_items_apart};

const point_operator *point_operator_of(const node *self) {
    return self->op == &points_operator ? ((const node_settings *)self->settings)->op : NULL;
}

void emit_points(builder *build, const point_operator *op, const point_settings *settings,
                 value *const *inputs, size_t input_count, value **outputs) {
    value *results[MAX_POINT_OPERANDS + 1];
    emit_node(build, &points_operator, &(node_settings){op, *settings}, inputs,
              MIN(input_count, MAX_POINT_OPERANDS), results, op->output_count + op->drops_rows);
    for (size_t i = 0; i < op->output_count; i++)
        outputs[i] = op->drops_rows ? emit_trim(build, results[i], 0, results[op->output_count])
                                    : results[i];
}
