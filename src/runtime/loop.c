/* Runs a Loop node: its body as a graph of its own, once for each iteration. */
#include "ops/control.h"
#include "ops/elements.h"
#include "runtime/execute.h"

#include <stdlib.h>
#include <string.h>

enum { TRIP_COUNT, CONDITION, FIRST_CARRIED };

static lanner_status read_scalar(const execution *run, const node *loop, const char *what,
                                 const lanner_tensor *tensor, int64_t *number) {
    if (!tensor->type) return LANNER_OK;
    if (lanner_tensor_count(tensor) != 1)
        return node_error(run->error, LANNER_INVALID_SHAPE, loop,
                          "expected a %s of one element, found shape %s", what,
                          format_shape(tensor->rank, tensor->shape).text);
    *number = read_integer(tensor->type, tensor->data, 0);
    return LANNER_OK;
}

/* Adds row `index` to a scanned output. Its room doubles whenever the index is a power of two. */
static lanner_status stack_row(const execution *run, const node *loop, lanner_tensor *stack,
                               const lanner_tensor *row, int64_t index) {
    const size_t shape_bytes = (size_t)row->rank * sizeof *row->shape, bytes = tensor_bytes(row);
    if (index == 0) {
        *stack = (lanner_tensor){.type = row->type, .rank = row->rank + 1};
        if (stack->rank <= MAX_RANK) memcpy(stack->shape + 1, row->shape, shape_bytes);
    } else if (row->type != stack->type || row->rank + 1 != stack->rank ||
               memcmp(stack->shape + 1, row->shape, shape_bytes) != 0) {
        return node_error(run->error, LANNER_INVALID_SHAPE, loop,
                          "expected every iteration to scan a %s tensor of shape %s, found %s %s",
                          lanner_type_name(stack->type),
                          format_shape(stack->rank - 1, stack->shape + 1).text,
                          lanner_type_name(row->type), format_shape(row->rank, row->shape).text);
    }
    if ((index & (index - 1)) == 0) {
        lanner_tensor larger = *stack;
        larger.shape[0] = MAX(2 * index, 1);
        TRY(allocate_tensor(run, &larger));
        if (index) memcpy(larger.data, stack->data, (size_t)index * bytes);
        free(stack->data);
        stack->data = larger.data;
    }
    memcpy((char *)stack->data + (size_t)index * bytes, row->data, bytes);
    stack->shape[0] = index + 1;
    return LANNER_OK;
}

/* The outputs of a loop that never ran: the carried values as they came, and empty stacks. */
static lanner_status skip_loop(const execution *run, const node *loop, const lanner_tensor *inputs,
                               lanner_tensor *outputs) {
    const loop_settings *settings = loop->settings;
    for (size_t i = 0; i < loop->output_count; i++) {
        const bool carried = i < settings->carried_count;
        const lanner_tensor *row =
            !carried && settings->scanned ? &settings->scanned[i - settings->carried_count] : NULL;
        outputs[i] = carried ? inputs[FIRST_CARRIED + i] : unused_input;
        if (row && row->type) outputs[i].type = row->type;
        for (int axis = 0; row && axis < MIN(row->rank, MAX_RANK - 1); axis++)
            outputs[i].shape[outputs[i].rank++] = MAX(row->shape[axis], 0);
        TRY(allocate_tensor(run, &outputs[i]));
        if (tensor_bytes(&outputs[i]))
            memcpy(outputs[i].data, inputs[FIRST_CARRIED + i].data, tensor_bytes(&outputs[i]));
    }
    return LANNER_OK;
}

/* `arguments` and `results` are the body's. `outputs` owns the carried values between iterations.
 */
static lanner_status iterate(const execution *run, const plan_key *key, const node *loop,
                             lanner_tensor *arguments, lanner_tensor *results,
                             lanner_tensor *outputs) {
    const size_t carried = ((const loop_settings *)loop->settings)->carried_count;
    const bool has_condition = arguments[CONDITION].type != LANNER_NO_TYPE;
    int64_t trips = INT64_MAX, going = 1, index = 0;
    TRY(read_scalar(run, loop, "trip count", &arguments[TRIP_COUNT], &trips));
    TRY(read_scalar(run, loop, "condition", &arguments[CONDITION], &going));
    if (trips <= 0 || !going) return skip_loop(run, loop, arguments, outputs);

    static const uint8_t truth = 1;
    arguments[TRIP_COUNT] = (lanner_tensor){.type = LANNER_INT64, .data = &index};
    arguments[CONDITION] = (lanner_tensor){.type = LANNER_BOOL, .data = (void *)&truth};
    for (; index < trips && going; index++) {
        TRY(check_cancelled(run));
        TRY(run_graph(run, key, arguments, results));
        if (has_condition) TRY(read_scalar(run, loop, "condition", &results[0], &going));
        for (size_t i = 0; i < carried; i++) {
            free(outputs[i].data);
            arguments[FIRST_CARRIED + i] = outputs[i] = results[1 + i];
            results[1 + i].data = NULL;
        }
        for (size_t i = carried; i < loop->output_count; i++)
            TRY(stack_row(run, loop, &outputs[i], &results[1 + i], index));
        free_tensors(results, key->source->output_count);
    }
    return LANNER_OK;
}

lanner_status run_loop(const execution *run, plan *owner, const node *loop,
                       const lanner_tensor *inputs, lanner_tensor *outputs) {
    const loop_settings *settings = loop->settings;
    const graph *body = settings->body;
    if (body->input_count != loop->input_count || body->output_count <= loop->output_count ||
        settings->carried_count > MIN(loop->output_count, loop->input_count - FIRST_CARRIED))
        return node_error(run->error, LANNER_INVALID_MODEL, loop,
                          "its body's inputs and outputs do not match its own");
    lanner_tensor *arguments = calloc(body->input_count + body->output_count, sizeof *arguments);
    if (!arguments) return out_of_memory(run->error);
    memcpy(arguments, inputs, body->input_count * sizeof *arguments);
    lanner_tensor *results = arguments + body->input_count;
    const plan_key key = {body, arguments, NULL, 1, owner};
    const lanner_status status = iterate(run, &key, loop, arguments, results, outputs);
    free_tensors(results, body->output_count);
    free(arguments);
    return status;
}
