/* Imports the operators that have subgraphs. Scan becomes a Loop that gathers its slices. */
#include "import/onnx/scope.h"
#include "import/onnx/sequences.h"
#include "ops/control.h"

#include <string.h>

static const onnx_graph *subgraph_named(builder *build, const onnx_node *source, const char *name) {
    for (size_t i = 0; source->links && i < source->plain.attribute_count; i++)
        if (source->links[i].graph && strcmp(source->plain.attributes[i].name, name) == 0)
            return source->links[i].graph;
    build_fail(build, LANNER_INVALID_MODEL, "the graph attribute \"%s\" is missing", name);
    return NULL;
}

/* Constants belong to no graph, so a subgraph reads them directly. */
static bool is_passed_in(const value *captured) { return captured && !is_constant(captured); }

/* `count` of the node's inputs from `first` on, then the outer values that its subgraphs read. */
static value_list node_inputs(const onnx_node *source, const onnx_call *call, size_t first,
                              size_t count) {
    value_list list = {BUILD_NEW(call->build, value *, count + source->capture_count)};
    for (size_t i = 0; list.items && i < count; i++)
        list.items[list.count++] = operand(call, first + i);
    for (size_t i = 0; list.items && i < source->capture_count; i++)
        if (is_passed_in(call->inputs[call->input_count + i]))
            list.items[list.count++] = call->inputs[call->input_count + i];
    return list;
}

/* Makes a graph of the attribute, which must take `input_count` inputs of its own. Leaves the
 * builder in the graph that it was in. */
static graph *import_subgraph(const onnx_context *context, const onnx_node *source,
                              const onnx_call *call, const onnx_graph *inner, size_t input_count) {
    builder *build = call->build;
    if (!inner) return NULL;
    if (inner->input_count < input_count)
        build_fail(build, LANNER_INVALID_MODEL, "expected a subgraph with %zu inputs, found %zu",
                   input_count, inner->input_count);
    if (!enter_nesting(build)) return NULL;
    graph *outer = build->graph, *made = begin_graph(build);
    onnx_scope scope = {context};
    for (size_t i = 0; i < input_count; i++)
        bind_name(&scope, inner->inputs[i].tensor.name,
                  add_input(build, inner->inputs[i].tensor.name));
    for (size_t i = 0; i < source->capture_count; i++) {
        value *captured = call->inputs[call->input_count + i];
        bind_outer_name(&scope, source->captures[i],
                        is_passed_in(captured) ? add_input(build, source->captures[i]) : captured);
    }
    value **results = BUILD_NEW(build, value *, inner->output_count);
    import_nodes(&scope, inner, inner->outputs, inner->output_count, results);
    for (size_t i = 0; i < inner->output_count && build_ok(build); i++) {
        if (!results[i])
            build_fail(build, LANNER_UNSUPPORTED, "a subgraph's output %zu has no value", i + 1);
        add_output(build, results[i]);
    }
    build->graph = outer;
    leave_nesting(build);
    return build_ok(build) ? made : NULL;
}

/* The node may leave off outputs at the end. */
static void give_outputs(const onnx_call *call, value *const *results, size_t count) {
    if (call->output_count > count)
        build_fail(call->build, LANNER_INVALID_MODEL, "expected at most %zu outputs, found %zu",
                   count, call->output_count);
    for (size_t i = 0; i < call->output_count && build_ok(call->build); i++)
        call->outputs[i] = results[i];
}

static value **emit_control(builder *build, const operator_record *op, const void *settings,
                            value_list inputs, size_t output_count) {
    value **results = BUILD_NEW(build, value *, output_count);
    if (results) emit_node(build, op, settings, inputs.items, inputs.count, results, output_count);
    return results;
}

static void import_if(const onnx_context *context, const onnx_node *source, const onnx_call *call) {
    builder *build = call->build;
    value *condition = operand(call, 0);
    /* A branch that is never taken need not be valid. */
    const bool is_known = condition && condition->count == 1 && constant_data(build, condition);
    const bool taken = is_known && read_integer(condition->type, condition->data, 0);
    const graph *branches[2] = {NULL, NULL};
    for (int i = 0; i < 2; i++) {
        if (is_known && i != taken) continue;
        const onnx_graph *inner = subgraph_named(build, source, i ? "then_branch" : "else_branch");
        if (!(branches[i] = import_subgraph(context, source, call, inner, 0))) return;
    }
    const size_t count = branches[taken]->output_count;
    const if_settings settings = {branches[1], branches[0]};
    const value_list inputs = node_inputs(source, call, 0, 1);
    give_outputs(call, emit_control(build, &if_operator, &settings, inputs, count), count);
}

/* The body's last outputs as declared. */
static const lanner_tensor *declared_outputs(builder *build, const onnx_graph *inner,
                                             size_t first) {
    lanner_tensor *tensors = BUILD_NEW(build, lanner_tensor, inner->output_count - first);
    for (size_t i = first; tensors && i < inner->output_count; i++)
        tensors[i - first] = inner->outputs[i].tensor;
    return tensors;
}

static bool are_present(builder *build, value_list inputs, size_t first, size_t count) {
    for (size_t i = first; i < first + count && build_ok(build); i++)
        if (!inputs.items[i])
            build_fail(build, LANNER_INVALID_MODEL, "input %zu is missing", i + 1);
    return build_ok(build);
}

static void import_loop(const onnx_context *context, const onnx_node *source,
                        const onnx_call *call) {
    builder *build = call->build;
    const size_t carried = MAX(call->input_count, 2) - 2;
    const onnx_graph *inner = subgraph_named(build, source, "body");
    const graph *body = import_subgraph(context, source, call, inner, carried + 2);
    const value_list inputs = node_inputs(source, call, 0, carried + 2);
    if (!body || !are_present(build, inputs, 2, carried) ||
        !expect(call, body->output_count > carried,
                "expected a body with at least %zu outputs, found %zu", carried + 1,
                body->output_count))
        return;
    const loop_settings settings = {body, carried, declared_outputs(build, inner, carried + 1)};
    const size_t count = body->output_count - 1;
    give_outputs(call, emit_control(build, &loop_operator, &settings, inputs, count), count);
}

/* ---- Scan ---- */

typedef struct {
    const graph *body; /* takes states, slices and outer values; gives states and slices */
    size_t state_count, scanned_count;
    const lanner_tensor *declared;
    integer_list input_axes, input_directions, output_axes, output_directions;
} scan_form;

typedef struct {
    int64_t axis;
    bool backwards, is_output;
} scan_axis_settings;

/* Moves the scanned axis to the front, or back from there, in the order of the scan. */
static void expand_scan_axis(builder *build, const node *self, value **outputs) {
    const scan_axis_settings *settings = self->settings;
    const onnx_call call = {build};
    value *x = self->inputs[0];
    const int axis = axis_within(&call, settings->axis, x->rank);
    if (!build_ok(build)) return;
    if (!settings->is_output) x = move_axis(&call, x, axis, 0);
    if (settings->backwards) x = emit_reverse(build, x, 1u << 0);
    outputs[0] = settings->is_output ? move_axis(&call, x, 0, axis) : x;
}

static void expand_scan_length(builder *build, const node *self, value **outputs) {
    const onnx_call call = {build};
    const int64_t length = self->inputs[0]->shape[0];
    for (size_t i = 0; i < self->input_count; i++)
        expect(&call, self->inputs[i]->shape[0] == length,
               "expected scanned inputs of one length, found %lld and %lld", (long long)length,
               (long long)self->inputs[i]->shape[0]);
    outputs[0] = integer_constant(&call, length);
}

static const operator_record scan_axis_operator = {
    .name = "ScanAxis", .settings_size = sizeof(scan_axis_settings), .expand = expand_scan_axis};
static const operator_record scan_length_operator = {.name = "ScanLength",
                                                     .expand = expand_scan_length};

static value *scan_axis(builder *build, value *x, integer_list axes, integer_list directions,
                        size_t index, bool is_output) {
    const scan_axis_settings settings = {item_or(axes, index, 0),
                                         item_or(directions, index, 0) != 0, is_output};
    return emit(build, &scan_axis_operator, &settings, INPUTS(x));
}

/* The Loop takes the whole scanned tensors as outer values. */
static graph *make_scan_step(builder *build, const scan_form *form) {
    const graph *body = form->body;
    graph *outer = build->graph, *step = begin_graph(build);
    value *iteration = add_input(build, NULL);
    add_output(build, add_input(build, NULL));
    value **inputs = BUILD_NEW(build, value *, body->input_count);
    value **results = BUILD_NEW(build, value *, body->output_count);
    for (size_t i = 0; results && i < body->input_count; i++) {
        inputs[i] = add_input(build, NULL);
        if (i >= form->state_count && i < form->state_count + form->scanned_count)
            inputs[i] = emit_gather(build, inputs[i], 0, iteration);
    }
    if (results) inline_graph(build, body, inputs, results);
    for (size_t i = 0; results && i < body->output_count; i++) add_output(build, results[i]);
    build->graph = outer;
    return step;
}

static value **emit_scan(builder *build, const scan_form *form, value *const *inputs) {
    const graph *body = form->body;
    const value_list list = {BUILD_NEW(build, value *, body->input_count + 2),
                             body->input_count + 2};
    if (!list.items) return NULL;
    memcpy(list.items + 2, inputs, body->input_count * sizeof(value *));
    value **scanned = list.items + 2 + form->state_count;
    for (size_t i = 0; i < form->scanned_count; i++)
        scanned[i] =
            scan_axis(build, scanned[i], form->input_axes, form->input_directions, i, false);
    list.items[0] = emit(build, &scan_length_operator, NULL, scanned, form->scanned_count);
    const loop_settings settings = {make_scan_step(build, form), form->state_count, form->declared};
    value **results = emit_control(build, &loop_operator, &settings, list, body->output_count);
    for (size_t i = form->state_count; results && i < body->output_count; i++)
        results[i] = scan_axis(build, results[i], form->output_axes, form->output_directions,
                               i - form->state_count, true);
    return results;
}

/* In opset 8 every input and output has a batch axis in front: a scan over scans. */
static scan_form scan_each_item(builder *build, const scan_form *form) {
    graph *outer = build->graph, *item = begin_graph(build);
    for (size_t i = 0; i < form->body->input_count; i++) add_input(build, NULL);
    value **results = build_ok(build) ? emit_scan(build, form, item->inputs) : NULL;
    for (size_t i = 0; results && i < form->body->output_count; i++) add_output(build, results[i]);
    build->graph = outer;
    return (scan_form){item, 0, form->state_count + form->scanned_count};
}

static void import_scan(const onnx_context *context, const onnx_node *source,
                        const onnx_call *call) {
    builder *build = call->build;
    const bool batched = call->opset < 9;
    if (batched && operand(call, 0)) unsupported(call, "sequence_lens");
    const size_t count = MAX(call->input_count, 1) - batched;
    const int64_t scanned = integer_attribute(call, "num_scan_inputs", 0);
    if (!expect(call, scanned >= 1 && (size_t)scanned <= count,
                "expected num_scan_inputs from 1 to %zu", count))
        return;
    const size_t states = count - (size_t)scanned;
    const onnx_graph *inner = subgraph_named(build, source, "body");
    const graph *body = import_subgraph(context, source, call, inner, count);
    const value_list inputs = node_inputs(source, call, batched, count);
    if (!body || !are_present(build, inputs, 0, count) ||
        !expect(call, body->output_count >= states, "the body gives fewer than its %zu states",
                states))
        return;
    scan_form form = {body,
                      states,
                      (size_t)scanned,
                      declared_outputs(build, inner, states),
                      list_attribute(call, "scan_input_axes"),
                      list_attribute(call, batched ? "directions" : "scan_input_directions"),
                      list_attribute(call, "scan_output_axes"),
                      list_attribute(call, "scan_output_directions")};
    if (batched) form = scan_each_item(build, &form);
    if (build_ok(build))
        give_outputs(call, emit_scan(build, &form, inputs.items), body->output_count);
}

static void import_sequence_map(const onnx_context *context, const onnx_node *source,
                                const onnx_call *call) {
    builder *build = call->build;
    const onnx_graph *inner = subgraph_named(build, source, "body");
    const graph *body = import_subgraph(context, source, call, inner, call->input_count);
    const value_list inputs = node_inputs(source, call, 0, call->input_count);
    if (body && expect(call, call->input_count, "expected a sequence") &&
        are_present(build, inputs, 0, call->input_count))
        give_outputs(call, emit_sequence_map(call, body, inputs), body->output_count);
}

control_function *find_control_operator(const char *type) {
    if (strcmp(type, "If") == 0) return import_if;
    if (strcmp(type, "Loop") == 0) return import_loop;
    if (strcmp(type, "SequenceMap") == 0) return import_sequence_map;
    return strcmp(type, "Scan") == 0 ? import_scan : NULL;
}
