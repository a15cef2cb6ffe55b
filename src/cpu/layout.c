/* Decides where each value lives, and in what order its axes lie. */
#include "cpu/layout.h"

#include "ops/movement.h"

/* Rows a multiple of this apart would fall into a few sets of the first-level cache. */
#define CONFLICTING_PITCH 512

typedef struct value_facts {
    view view;
    view *copy;       /* in another layout, which a second reader may want too */
    size_t port;      /* the first graph output that it is, plus one */
    const node *join; /* a Concat or Pad that it may be written into directly */
    size_t join_index;
    int64_t join_start;
} value_facts;

static view in_new_buffer(lowering *lower, view result, buffer_home home, int64_t rows,
                          int64_t pitch) {
    result.buffer = BUILD_NEW(lower->build, buffer, 1);
    if (!result.buffer) result.buffer = &lower->nowhere;
    const size_t pitch_bytes = (size_t)pitch * result.element_size;
    *result.buffer = (buffer){home, size_product((size_t)rows, pitch_bytes), pitch_bytes};
    return result;
}

static view dense_view(lowering *lower, const value *tensor, buffer_home home, size_t port) {
    const view shape =
        laid_out(lanner_type_size(tensor->type), tensor->rank, tensor->shape, plain_order(), 0);
    const view result = in_new_buffer(lower, shape, home, 1, (int64_t)tensor->count);
    result.buffer->port = port;
    result.buffer->offset = (uintptr_t)tensor->data;
    return result;
}

view constant_view(lowering *lower, const void *data, size_t element_size, int64_t count) {
    const view shape = laid_out(element_size, 1, &count, plain_order(), 0);
    const view result = in_new_buffer(lower, shape, IN_CONSTANT, 1, count);
    result.buffer->offset = (uintptr_t)data;
    return result;
}

view temporary(lowering *lower, size_t element_size, int rank, const int64_t *shape,
               axis_order order, bool padded) {
    const int64_t columns = rank ? shape[order.axes[rank - 1]] : 1;
    const int64_t rows = columns ? shape_product(shape, 0, rank) / columns : 0;
    const int64_t vector = lower->target->lanes * (int64_t)sizeof(float) / (int64_t)element_size;
    int64_t pitch = columns;
    if (padded && rows > 1 && columns > vector) {
        pitch = round_up(columns, vector);
        if (pitch * (int64_t)element_size % CONFLICTING_PITCH == 0)
            pitch += CACHE_LINE / (int64_t)element_size;
    }
    return in_new_buffer(lower, laid_out(element_size, rank, shape, order, pitch), IN_WORKSPACE,
                         rows, pitch);
}

view temporary_matrix(lowering *lower, int64_t rows, int64_t columns) {
    return temporary(lower, sizeof(float), SHAPE(rows, columns), plain_order(), true);
}

view view_of(lowering *lower, const value *tensor) {
    return is_constant(tensor) ? dense_view(lower, tensor, IN_CONSTANT, 0)
                               : lower->values[tensor->index].view;
}

void set_view(lowering *lower, const value *tensor, view where) {
    lower->values[tensor->index].view = where;
}

static bool has_layout(const view *source, axis_order order, bool dense) {
    view matrix;
    return dense ? is_dense(source) : as_matrix(source, order, &matrix);
}

static view input_in_layout(lowering *lower, const value *tensor, axis_order order, bool dense) {
    const view source = view_of(lower, tensor);
    if (has_layout(&source, order, dense)) return source;
    value_facts *facts = is_constant(tensor) ? NULL : &lower->values[tensor->index];
    if (facts && facts->copy && has_layout(facts->copy, order, dense)) return *facts->copy;
    const view copy =
        temporary(lower, source.element_size, source.rank, source.shape, order, !dense);
    copy_view(lower, &copy, &source);
    if (facts) facts->copy = arena_copy(lower->build->memory, &copy, sizeof copy);
    return copy;
}

view dense_input(lowering *lower, const value *tensor) {
    return input_in_layout(lower, tensor, plain_order(), true);
}

view ordered_input(lowering *lower, const value *tensor, axis_order order) {
    return input_in_layout(lower, tensor, order, false);
}

view matrix_input(lowering *lower, const value *tensor, axis_order order) {
    view result = ordered_input(lower, tensor, order);
    as_matrix(&result, order, &result);
    return result;
}

view part_of_join(const node *join, const view *whole, size_t index, int64_t start) {
    const value *part = join->inputs[index];
    if (join->op == &concat_operator) {
        const int axis = ((const axis_settings *)join->settings)->axis;
        return narrowed(whole, axis, start, part->shape[axis]);
    }
    const pad_settings *settings = join->settings;
    view result = *whole;
    for (int axis = 0; axis < part->rank; axis++)
        result = narrowed(&result, axis, settings->before[axis], part->shape[axis]);
    return result;
}

static view place_value(lowering *lower, const value *tensor, axis_order order, bool padded,
                        bool dense, int depth);

/* Whether the value's part of its join has the layout; if so, gives the join its memory. */
static bool place_in_join(lowering *lower, const value_facts *facts, axis_order order, bool padded,
                          bool dense, int depth, view *result) {
    const value *joined = facts->join->outputs[0];
    view whole = lower->values[joined->index].view;
    if (!whole.buffer) {
        whole = laid_out(lanner_type_size(joined->type), joined->rank, joined->shape, order, 0);
        *result = part_of_join(facts->join, &whole, facts->join_index, facts->join_start);
        if (!has_layout(result, order, dense)) return false;
        whole = place_value(lower, joined, order, padded, false, depth + 1);
    }
    *result = part_of_join(facts->join, &whole, facts->join_index, facts->join_start);
    return has_layout(result, order, dense);
}

static size_t port_after_reshape(const lowering *lower, const value *tensor) {
    const node *reader = only_reader(tensor);
    return reader && reader->op == &reshape_operator ? lower->values[reader->outputs[0]->index].port
                                                     : 0;
}

static view place_value(lowering *lower, const value *tensor, axis_order order, bool padded,
                        bool dense, int depth) {
    value_facts *facts = &lower->values[tensor->index];
    view result;
    const size_t port = facts->port ? facts->port : port_after_reshape(lower, tensor);
    if (port) {
        result = dense_view(lower, tensor, IN_OUTPUT, port - 1);
        if (has_layout(&result, order, dense)) return facts->view = result;
    }
    if (facts->join && depth < MAX_NESTING &&
        place_in_join(lower, facts, order, padded, dense, depth, &result))
        return facts->view = result;
    return facts->view = temporary(lower, lanner_type_size(tensor->type), tensor->rank,
                                   tensor->shape, order, padded);
}

view dense_output(lowering *lower, const value *tensor) {
    return place_value(lower, tensor, plain_order(), false, true, 0);
}

view ordered_output(lowering *lower, const value *tensor, axis_order order, bool padded) {
    return place_value(lower, tensor, order, padded, false, 0);
}

view matrix_output(lowering *lower, const value *tensor, axis_order order, bool padded) {
    view result = ordered_output(lower, tensor, order, padded);
    as_matrix(&result, order, &result);
    return result;
}

view joined_output(lowering *lower, const node *join, axis_order order) {
    value_facts *facts = &lower->values[join->outputs[0]->index];
    if (facts->view.buffer) return facts->view;
    if (facts->port || !facts->join || view_of(lower, facts->join->outputs[0]).buffer)
        return ordered_output(lower, join->outputs[0], order, true);
    /* Only copies will write it, and they need no matrix, so it fits any part of the next join. */
    const view whole = ordered_output(lower, facts->join->outputs[0], order, true);
    return facts->view = part_of_join(facts->join, &whole, facts->join_index, facts->join_start);
}

static void note_join(lowering *lower, const node *join) {
    const bool is_concat = join->op == &concat_operator;
    int64_t start = 0;
    for (size_t i = 0; i < (is_concat ? join->input_count : 1); i++) {
        const value *part = join->inputs[i];
        value_facts *facts = is_constant(part) ? NULL : &lower->values[part->index];
        /* The longest join leaves those that repeat a run of its parts nothing to copy. */
        if (facts && (!facts->join || facts->join->input_count < join->input_count) &&
            part->count) {
            facts->join = join;
            facts->join_index = i;
            facts->join_start = start;
        }
        if (is_concat) start += part->shape[((const axis_settings *)join->settings)->axis];
    }
}

void begin_layout(lowering *lower) {
    const graph *network = lower->build->graph;
    lower->values = BUILD_NEW(lower->build, value_facts, network->value_count);
    if (!lower->values) return;
    for (size_t i = 0; i < network->input_count; i++)
        set_view(lower, network->inputs[i], dense_view(lower, network->inputs[i], IN_INPUT, i));
    for (size_t i = network->output_count; i-- > 0;)
        if (network->outputs[i]->producer && !is_constant(network->outputs[i]))
            lower->values[network->outputs[i]->index].port = i + 1;
    for (size_t i = 0; i < network->node_count; i++)
        if (network->nodes[i]->op == &concat_operator || network->nodes[i]->op == &pad_operator)
            note_join(lower, network->nodes[i]);
}

static void copy_to_port(lowering *lower, const value *tensor, size_t port) {
    const view source = view_of(lower, tensor), target = dense_view(lower, tensor, IN_OUTPUT, port);
    if (source.buffer->home != IN_OUTPUT || source.buffer->port != port)
        copy_view(lower, &target, &source);
}

void deliver_output(lowering *lower, const value *tensor) {
    const size_t port = lower->values[tensor->index].port;
    if (port) copy_to_port(lower, tensor, port - 1);
}

void finish_layout(lowering *lower) {
    const graph *network = lower->build->graph;
    for (size_t i = 0; i < network->output_count; i++) {
        const value *tensor = network->outputs[i];
        if (is_constant(tensor) || lower->values[tensor->index].port != i + 1)
            copy_to_port(lower, tensor, i);
    }
}
