/* Makes a plan: specialises the graph, splits off what must wait, and compiles the remainder. */
#include "runtime/plan.h"

#include "ops/control.h"
#include "ops/group.h"
#include "passes/passes.h"

/* A plan copies all that waits, so a long row of plans would take quadratic time. After so many,
 * what waits is put in groups. */
#define MOST_UNGROUPED_PLANS 4

const lanner_tensor unused_input = {.type = LANNER_FLOAT32, .rank = 1};

graph *specialize(builder *build, const graph *source, const lanner_tensor *inputs,
                  const bool *known) {
    graph *concrete = begin_graph(build);
    value **values = BUILD_NEW(build, value *, source->input_count + source->output_count);
    if (!values) return NULL;
    for (size_t i = 0; i < source->input_count; i++) {
        lanner_tensor input = inputs[i];
        input.name = source->inputs[i]->name;
        values[i] = add_shaped_input(build, &input);
        if (known && known[i])
            values[i] = copy_constant(build, input.type, input.rank, input.shape, input.data);
    }
    value **outputs = values + source->input_count;
    inline_graph(build, source, values, outputs);
    for (size_t i = 0; i < source->output_count; i++) add_output(build, outputs[i]);
    return build_ok(build) ? concrete : NULL;
}

/* The state of dividing a specialised graph among a plan's three parts. */
typedef struct {
    builder *build;
    plan *result;
    graph *whole;
    size_t *slots; /* by value index: the slot plus one, or 0 if the value has none */
    value **products;
    node **waiting;
    size_t waiting_count;
} division;

static bool is_resolved(const node *self) { return has_shape(self->outputs[0]); }

static bool is_ready_loop(const node *self) {
    if (self->op != &loop_operator) return false;
    for (size_t i = 0; i < self->input_count; i++)
        if (self->inputs[i] && !has_shape(self->inputs[i])) return false;
    return true;
}

/* Makes the program hand out those of the values that it computes. */
static void export_values(division *parts, value *const *values, size_t count) {
    plan *result = parts->result;
    for (size_t i = 0; i < count; i++) {
        value *tensor = values[i];
        if (!tensor || is_constant(tensor) || !has_shape(tensor) || parts->slots[tensor->index])
            continue;
        parts->products[result->product_count++] = tensor;
        parts->slots[tensor->index] = ++result->slot_count;
    }
}

static tensor_source *find_sources(division *parts, value *const *values, size_t count) {
    tensor_source *sources = BUILD_NEW(parts->build, tensor_source, count);
    for (size_t i = 0; sources && i < count; i++) {
        if (!values[i]) sources[i].slot = NO_SLOT;
        else if (is_constant(values[i])) sources[i].constant = values[i];
        else sources[i].slot = parts->slots[values[i]->index] - 1;
    }
    return sources;
}

/* Takes the ready loops out of the waiting nodes. */
static void plan_loops(division *parts) {
    plan *result = parts->result;
    result->loops = BUILD_NEW(parts->build, planned_loop, parts->waiting_count);
    size_t kept = 0;
    for (size_t i = 0; result->loops && i < parts->waiting_count; i++) {
        node *self = parts->waiting[i];
        if (!is_ready_loop(self)) {
            parts->waiting[kept++] = self;
            continue;
        }
        result->loops[result->loop_count++] = (planned_loop){
            self, find_sources(parts, self->inputs, self->input_count), result->slot_count};
        for (size_t j = 0; j < self->output_count; j++)
            parts->slots[self->outputs[j]->index] = ++result->slot_count;
    }
    parts->waiting_count = kept;
}

/* Makes the waiting nodes a graph whose inputs are the values that they need from this plan. */
static void plan_rest(division *parts) {
    builder *build = parts->build;
    plan *result = parts->result;
    const graph *whole = parts->whole;
    value **copies = BUILD_NEW(build, value *, whole->value_count);
    size_t *last_reads = BUILD_NEW(build, size_t, whole->value_count);
    bool *known = BUILD_NEW(build, bool, result->slot_count);
    result->results = BUILD_NEW(build, tensor_source, result->slot_count);
    graph *rest = begin_graph(build);
    for (size_t i = 0; i <= parts->waiting_count && build_ok(build); i++) {
        const node *reader = i < parts->waiting_count ? parts->waiting[i] : NULL;
        for (size_t j = 0; j < (reader ? reader->input_count : whole->output_count); j++) {
            const value *tensor = reader ? reader->inputs[j] : whole->outputs[j];
            if (!tensor || is_constant(tensor)) continue;
            last_reads[tensor->index] = i;
            if (!parts->slots[tensor->index]) continue;
            if (!copies[tensor->index]) {
                copies[tensor->index] = add_input(build, tensor->name);
                result->results[result->result_count++].slot = parts->slots[tensor->index] - 1;
            }
            if (reader && needs_contents(reader, j)) known[copies[tensor->index]->index] = true;
        }
    }
    if (!build_ok(build)) return;
    if (result->depth < MOST_UNGROUPED_PLANS)
        emit_copies(build, parts->waiting, parts->waiting_count, copies);
    else emit_in_groups(build, parts->waiting, parts->waiting_count, copies, last_reads);
    for (size_t i = 0; i < whole->output_count && build_ok(build); i++)
        add_output(build, copy_of(copies, whole->outputs[i]));
    result->rest = rest;
    result->rest_known = known;
}

/* Leaves build->graph as the program's part. */
static void divide_graph(builder *build, plan *result) {
    graph *whole = build->graph;
    division parts = {build, result, whole};
    parts.slots = BUILD_NEW(build, size_t, whole->value_count);
    parts.products = BUILD_NEW(build, value *, whole->value_count);
    parts.waiting = BUILD_NEW(build, node *, whole->node_count);
    if (!build_ok(build)) return;
    for (size_t i = 0; i < whole->input_count; i++)
        parts.slots[whole->inputs[i]->index] = ++result->slot_count;
    export_values(&parts, whole->outputs, whole->output_count);
    for (size_t i = 0; i < whole->node_count; i++) {
        node *self = whole->nodes[i];
        if (is_resolved(self)) continue;
        export_values(&parts, self->inputs, self->input_count);
        parts.waiting[parts.waiting_count++] = self;
        whole->nodes[i] = NULL;
    }
    plan_loops(&parts);
    if (parts.waiting_count) {
        plan_rest(&parts);
    } else {
        result->results = find_sources(&parts, whole->outputs, whole->output_count);
        result->result_count = whole->output_count;
    }
    build->graph = whole;
    whole->output_count = 0;
    whole->outputs = NULL;
    for (size_t i = 0; i < result->product_count; i++) add_output(build, parts.products[i]);
    if (build_ok(build)) tidy_graph(whole);
}

static bool is_item(const value *tensor) {
    return !is_constant(tensor) && tensor->rank > 0 && tensor->shape[0] == 1;
}

static bool keeps_items_apart(const node *self) {
    bool reads_items = false;
    for (size_t i = 0; i < self->input_count; i++) {
        const value *input = self->inputs[i];
        if (!input || is_constant(input)) continue;
        if (!is_item(input)) return false;
        reads_items = true;
    }
    for (size_t i = 0; i < self->output_count; i++)
        if (!is_item(self->outputs[i])) return false;
    return reads_items && self->op->keeps_items_apart && self->op->keeps_items_apart(self);
}

static bool can_widen(const plan *result, const graph *concrete) {
    if (result->rest || result->loop_count) return false;
    for (size_t i = 0; i < result->result_count; i++)
        if (result->results[i].constant) return false;
    for (size_t i = 0; i < concrete->output_count; i++)
        if (!is_item(concrete->outputs[i])) return false;
    for (size_t i = 0; i < concrete->node_count; i++)
        if (!keeps_items_apart(concrete->nodes[i])) return false;
    return true;
}

static void widen_values(builder *build, value *const *values, size_t count, int64_t batch) {
    for (size_t i = 0; i < count && build_ok(build); i++) {
        value *tensor = values[i];
        if (!is_item(tensor)) continue;
        tensor->shape[0] = batch;
        build_check(build, count_elements(tensor->type, tensor->rank, tensor->shape,
                                          build->memory_budget, &tensor->count, build->error));
    }
}

static void compile_program(builder *build, lanner_model *model, plan *result) {
    const graph *concrete = build->graph;
    result->products = BUILD_NEW(build, lanner_tensor, result->product_count);
    if (!result->products || !result->product_count) return;
    for (size_t i = 0; i < result->product_count; i++)
        result->products[i] = value_as_tensor(concrete->outputs[i], NULL);
    result->code = model->backend->compile(model->backend, build);
    if (build_ok(build) && result->code->workspace_bytes > build->memory_budget)
        build_fail(build, LANNER_LIMIT_EXCEEDED,
                   "these inputs need a workspace of %zu bytes, over the memory limit of %zu",
                   result->code->workspace_bytes, build->memory_budget);
}

lanner_status make_plan(lanner_model *model, plan *result, lanner_error *error) {
    const plan_key *key = &result->key;
    builder build = {&result->memory, error, model->settings.memory_budget};
    if (!specialize(&build, key->source, key->inputs, key->known)) return build.status;
    tidy_graph(build.graph);
    divide_graph(&build, result);
    if (build_ok(&build) && !model->reference) optimize_graph(&build);
    TRY(build.status);

    const graph *concrete = build.graph;
    result->widens = !model->reference && can_widen(result, concrete);
    if (key->batch > 1) {
        widen_values(&build, concrete->inputs, concrete->input_count, key->batch);
        for (size_t i = 0; i < concrete->node_count; i++)
            widen_values(&build, concrete->nodes[i]->outputs, concrete->nodes[i]->output_count,
                         key->batch);
    }
    compile_program(&build, model, result);
    return build.status;
}
