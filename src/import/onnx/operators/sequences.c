/* Sequences of tensors, inside a graph.
 *
 * A sequence is itself a tensor, so that it passes through If, Loop and the ends of plans like any
 * other: bytes [length, width], each row an element's description and then its data. Axes of 1 up
 * to the highest rank tell it from a tensor. Where the node that packed it is in the same plan, its
 * elements are read from that node and nothing is copied. */
#include "import/onnx/sequences.h"
#include "ops/control.h"
#include "ops/reinterpret.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    int64_t type, rank, shape[MAX_RANK];
} element_header;

static lanner_status pack_shape(node *self, lanner_error *error) {
    (void)error;
    size_t widest = 0;
    for (size_t i = 0; i < self->input_count; i++)
        widest = MAX(widest, value_bytes(self->inputs[i]));
    set_shape(self->outputs[0], LANNER_UINT8,
              SHAPE((int64_t)self->input_count, (int64_t)(sizeof(element_header) + widest), 1, 1, 1,
                    1, 1, 1));
    return LANNER_OK;
}

static lanner_status pack_reference(const operands *call, lanner_error *error) {
    (void)error;
    const value *output = call->node->outputs[0];
    char *row = memset(call->outputs[0], 0, output->count);
    for (size_t i = 0; i < call->node->input_count; i++, row += output->shape[1]) {
        const value *element = call->node->inputs[i];
        element_header header = {element->type, element->rank};
        memcpy(header.shape, element->shape, (size_t)element->rank * sizeof(int64_t));
        memcpy(row, &header, sizeof header);
        if (element->count) memcpy(row + sizeof header, call->inputs[i], value_bytes(element));
    }
    return LANNER_OK;
}

static const operator_record pack_operator = {
    .name = "Sequence", .shape = pack_shape, .reference = pack_reference};

static value *pack(const onnx_call *call, value_list elements) {
    return emit(call->build, &pack_operator, NULL, elements.items, elements.count);
}

static const node *packer_of(const value *sequence) {
    return sequence->producer && sequence->producer->op == &pack_operator ? sequence->producer
                                                                          : NULL;
}

static bool has_sequence_shape(const value *x) {
    return x->type == LANNER_UINT8 && x->rank == MAX_RANK &&
           x->shape[1] >= (int64_t)sizeof(element_header) &&
           shape_product(x->shape, 2, MAX_RANK) == 1;
}

static bool expect_sequence(const onnx_call *call, const value *x) {
    return expect(call, has_sequence_shape(x), "expected a sequence, found a tensor");
}

static value *headers_of(const onnx_call *call, value *sequence) {
    return emit_slice_axis(call->build, sequence, 1, 0, sizeof(element_header));
}

static value *unpack_element(const onnx_call *call, value *sequence, const value *headers,
                             int64_t index) {
    element_header header;
    memcpy(&header, (const element_header *)headers->data + index, sizeof header);
    const lanner_type type = (lanner_type)clamp(header.type, 0, UINT8_MAX);
    const int rank = (int)clamp(header.rank, -1, MAX_RANK + 1);
    size_t count;
    if (!build_ok(call->build) ||
        !build_check(call->build, count_elements(type, rank, header.shape, MAX_TENSOR_BYTES, &count,
                                                 call->build->error)))
        return failed_value();
    value *row = emit_slice_axis(call->build, sequence, 0, index, 1);
    row = emit_slice_axis(call->build, row, 1, sizeof header,
                          (int64_t)(count * lanner_type_size(type)));
    return emit_reinterpret(call->build, row, type, rank, header.shape);
}

/* The elements of input 0. Unless its packer is at hand, input 1 holds its headers. */
static value_list elements_of(const onnx_call *call) {
    value *sequence = call->inputs[0];
    const node *packer = packer_of(sequence);
    if (packer) return (value_list){packer->inputs, packer->input_count};
    value_list list = {BUILD_NEW(call->build, value *, (size_t)sequence->shape[0])};
    for (int64_t i = 0; i < sequence->shape[0] && build_ok(call->build); i++)
        list.items[list.count++] = unpack_element(call, sequence, call->inputs[1], i);
    return list;
}

/* A position from -length up to length + `slack` - 1, counted from the start. */
static int64_t position_input(const onnx_call *call, size_t index, int64_t fallback, int slack) {
    const int64_t length = call->inputs[0]->shape[0],
                  position = integer_input(call, index, fallback);
    if (!expect_sequence(call, call->inputs[0]) ||
        !expect(call, position >= -length && position < length + slack,
                "position %" PRId64 " lies outside a sequence of %" PRId64, position, length))
        return 0;
    return position < 0 ? position + length : position;
}

/* The sequence with `removed` elements at a position taken out, and `added` put in unless NULL. */
static value *splice(const onnx_call *call, int64_t position, int64_t removed, value *added) {
    builder *build = call->build;
    value *sequence = call->inputs[0];
    const int64_t after = sequence->shape[0] - position - removed;
    if (!build_ok(build)) return NULL;
    if (packer_of(sequence) || !sequence->shape[0]) {
        const value_list old = elements_of(call);
        value_list list = {BUILD_NEW(build, value *, old.count + 1)};
        for (int64_t i = 0; list.items && i <= (int64_t)old.count; i++) {
            if (i == position && added) list.items[list.count++] = added;
            if (i < (int64_t)old.count && (i != position || !removed))
                list.items[list.count++] = old.items[i];
        }
        return pack(call, list);
    }
    value *row = pack(call, (value_list){&added, added != NULL});
    const int64_t width = MAX(row->shape[1], sequence->shape[1]);
    sequence = pad_axis(call, sequence, 1, 0, width - sequence->shape[1], NULL);
    return emit_concat(build, 0,
                       INPUTS(emit_slice_axis(build, sequence, 0, 0, position),
                              pad_axis(call, row, 1, 0, width - row->shape[1], NULL),
                              emit_slice_axis(build, sequence, 0, position + removed, after)));
}

static value *insert(const onnx_call *call) {
    return splice(call, position_input(call, 2, call->inputs[0]->shape[0], 1), 0, call->inputs[1]);
}

static value *erase(const onnx_call *call) {
    return splice(call, position_input(call, 1, -1, 0), 1, NULL);
}

static value *construct(const onnx_call *call) {
    return pack(call, (value_list){(value **)call->inputs, call->input_count});
}

static value *length(const onnx_call *call) {
    return expect_sequence(call, call->inputs[0])
               ? integer_constant(call, call->inputs[0]->shape[0])
               : NULL;
}

static value *only_element(const onnx_call *call) {
    return unpack_element(call, call->inputs[0], call->inputs[1], 0);
}

static value *element_at(const onnx_call *call) {
    static const onnx_operator rest = OPERATOR("SequenceAt", only_element, 2, KNOWN(1));
    const int64_t position = position_input(call, 1, 0, 0);
    const node *packer = packer_of(call->inputs[0]);
    if (packer && build_ok(call->build)) return packer->inputs[position];
    value *row = emit_slice_axis(call->build, call->inputs[0], 0, position, 1);
    return emit_stage(call, &rest, INPUTS(row, headers_of(call, row)));
}

static value *join_elements(const onnx_call *call) {
    const value_list elements = elements_of(call);
    value **parts = BUILD_NEW(call->build, value *, elements.count);
    if (!expect(call, elements.count, "the sequence is empty")) return NULL;
    const bool stacks = integer_attribute(call, "new_axis", 0);
    const int axis =
        axis_within(call, required_integer(call, "axis"), elements.items[0]->rank + stacks);
    for (size_t i = 0; i < elements.count; i++)
        parts[i] = stacks ? insert_axis(call, elements.items[i], axis) : elements.items[i];
    return emit_concat(call->build, axis, parts, elements.count);
}

static value *concatenate(const onnx_call *call) {
    static const onnx_operator rest = OPERATOR("ConcatFromSequence", join_elements, 2, KNOWN(1));
    value *sequence = call->inputs[0];
    if (!expect_sequence(call, sequence)) return NULL;
    return packer_of(sequence)
               ? join_elements(call)
               : emit_stage(call, &rest, INPUTS(sequence, headers_of(call, sequence)));
}

static value *split_to_sequence(const onnx_call *call) {
    value *x = call->inputs[0], *given = operand(call, 1);
    const int axis = axis_attribute(call, 0, x->rank);
    const integer_list sizes = given && given->rank ? list_input(call, 1) : (integer_list){0};
    const int64_t size = x->shape[axis], chunk = sizes.items ? 1 : integer_input(call, 1, 1);
    if (!expect(call, chunk > 0 && (sizes.items || size / chunk < MAX_NODES),
                "expected a positive size, and under %d parts", MAX_NODES))
        return NULL;
    value_list parts = {.count = sizes.items ? sizes.count : (size_t)divide_up(size, chunk)};
    parts.items = BUILD_NEW(call->build, value *, parts.count);
    const bool keeps_axis = given || integer_attribute(call, "keepdims", 1);
    int64_t start = 0;
    for (size_t i = 0; i < parts.count && build_ok(call->build); i++) {
        value *part = emit_slice_axis(call->build, x, axis, start,
                                      item_or(sizes, i, MIN(chunk, size - start)));
        start += part->shape[axis];
        parts.items[i] = keeps_axis ? part : remove_axis(call, part, axis);
    }
    return expect(call, start == size, "expected sizes that add up to %" PRId64, size)
               ? pack(call, parts)
               : NULL;
}

static value *element_or_tensor(const onnx_call *call) {
    return has_sequence_shape(call->inputs[0]) ? element_at(call) : call->inputs[0];
}

const onnx_operator onnx_sequence_operators[] = {
    OPERATOR("ConcatFromSequence", concatenate, 1),
    OPERATOR("SequenceAt", element_at, 2, KNOWN(1)),
    OPERATOR("SequenceConstruct", construct, 1, VARIADIC),
    OPERATOR("SequenceEmpty", construct, 0, VARIADIC),
    OPERATOR("SequenceErase", erase, 1, KNOWN(1)),
    OPERATOR("SequenceInsert", insert, 2, KNOWN(2)),
    OPERATOR("SequenceLength", length, 1),
    OPERATOR("SplitToSequence", split_to_sequence, 1, KNOWN(1)),
    END_OF_TABLE,
};

value **emit_sequence_map(const onnx_call *call, const graph *body, value_list inputs) {
    static const onnx_operator count = OPERATOR("SequenceLength", length, 1);
    static const onnx_operator pick = OPERATOR("SequenceAt", element_or_tensor, 2, KNOWN(1));
    static const onnx_operator append = OPERATOR("SequenceInsert", insert, 2);
    builder *build = call->build;
    const size_t carried = body->output_count;
    value **arguments = BUILD_NEW(build, value *, 2 + carried + inputs.count);
    value **results = BUILD_NEW(build, value *, carried);
    graph *outer = build->graph, *step = begin_graph(build);
    for (size_t i = 0; i < 2 + carried + inputs.count; i++) add_input(build, NULL);
    if (!build_ok(build)) return NULL;
    for (size_t i = 0; i < inputs.count; i++) {
        value *given = step->inputs[2 + carried + i];
        arguments[i] =
            i < call->input_count ? emit_stage(call, &pick, INPUTS(given, step->inputs[0])) : given;
    }
    inline_graph(build, body, arguments, results);
    add_output(build, step->inputs[1]);
    for (size_t i = 0; i < carried; i++)
        add_output(build, emit_stage(call, &append, INPUTS(step->inputs[2 + i], results[i])));
    build->graph = outer;

    arguments[0] = emit_stage(call, &count, inputs.items, 1);
    arguments[1] = NULL;
    for (size_t i = 0; i < carried + inputs.count; i++)
        arguments[2 + i] = i < carried ? pack(call, (value_list){0}) : inputs.items[i - carried];
    emit_node(build, &loop_operator, &(loop_settings){step, carried}, arguments,
              2 + carried + inputs.count, results, carried);
    return results;
}

bool is_sequence(const value *x) {
    if (has_shape(x)) return has_sequence_shape(x);
    const operator_record *op = x->producer ? x->producer->op : NULL;
    translation *maker =
        op && op->expand == expand_translation ? ((const onnx_operator *)op)->translate : NULL;
    return maker == construct || maker == insert || maker == erase || maker == split_to_sequence;
}
