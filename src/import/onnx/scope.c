/* Resolves a graph's names, and emits the nodes that are needed in an order in which they can run.
 * That is the file's own order, where the file has one. */
#include "import/onnx/scope.h"

#include <string.h>

/* Ordinary nodes have a handful of names each. */
#define MAX_NAMES (8 * (size_t)MAX_NODES)

typedef struct pending_node {
    const onnx_node *source;
    enum { UNNEEDED, NEEDED, WAITING, EMITTED } state;
    size_t next_name;
    struct pending_node *below; /* on the stack */
} pending_node;

/* With neither a producer nor a constant, it has its tensor from the start. */
typedef struct {
    value *tensor;
    pending_node *producer;
    onnx_constant *constant;
    bool bound_ahead;
} binding;

static builder *builder_of(const onnx_scope *scope) { return scope->context->importer->build; }

static void *scope_array(onnx_scope *scope, size_t count, size_t size) {
    builder *build = builder_of(scope);
    if ((scope->context->importer->work += count) > MAX_NAMES)
        build_fail(build, LANNER_LIMIT_EXCEEDED,
                   "with its functions expanded, the graph has more than %d nodes", MAX_NODES);
    void *array = build_ok(build) ? arena_array(&scope->memory, count, size) : NULL;
    if (!array && build_ok(build)) build_check(build, out_of_memory(build->error));
    return array;
}

static void define(onnx_scope *scope, const char *name, binding meaning) {
    binding *entry = scope_array(scope, 1, sizeof *entry);
    const binding *earlier = find_name(&scope->names, name);
    if (!entry || !*name || (earlier && earlier->bound_ahead)) return;
    if (earlier && (earlier->producer || (earlier->constant && meaning.producer)))
        build_fail(builder_of(scope), LANNER_INVALID_MODEL, "the tensor \"%s\" is defined twice",
                   name);
    *entry = meaning;
    remember_name(builder_of(scope), &scope->names, &scope->memory, name, entry);
}

void bind_name(onnx_scope *scope, const char *name, value *tensor) {
    define(scope, name, (binding){tensor, .bound_ahead = true});
}

void bind_outer_name(onnx_scope *scope, const char *name, value *tensor) {
    define(scope, name, (binding){tensor});
}

/* A node reads its inputs and then its captures. */
static size_t read_count(const onnx_node *source) {
    return source->plain.input_count + source->capture_count;
}

static const char *read_name(const onnx_node *source, size_t index) {
    const size_t inputs = source->plain.input_count;
    return index < inputs ? source->plain.inputs[index] : source->captures[index - inputs];
}

static void blame(builder *build, const onnx_node *source) {
    const lanner_node *plain = &source->plain;
    const bool named = plain->name && *plain->name;
    build->kind = plain->type;
    build->name = named || !plain->output_count ? plain->name : plain->outputs[0];
}

/* NULL if the name is empty, or has a value without any node. */
static pending_node *producer_of(const onnx_scope *scope, const char *name) {
    const binding *entry = find_name(&scope->names, name);
    if (!entry && *name)
        build_fail(builder_of(scope), LANNER_INVALID_MODEL, "nothing defines the tensor \"%s\"",
                   name);
    return entry ? entry->producer : NULL;
}

static value *value_of(const onnx_scope *scope, const char *name) {
    builder *build = builder_of(scope);
    const binding *entry = find_name(&scope->names, name);
    onnx_constant *constant = entry ? entry->constant : NULL;
    if (!constant) return entry ? entry->tensor : NULL;
    if (!constant->decoded) {
        const char *kind = build->kind, *node_name = build->name;
        build->kind = "tensor", build->name = name;
        constant->decoded = read_onnx_tensor(build, scope->context->importer->model,
                                             constant->message, constant->is_sparse);
        constant->decoded->name = name;
        build->kind = kind, build->name = node_name;
    }
    return constant->decoded;
}

static void mark_needed(const onnx_scope *scope, const char *name, pending_node **stack) {
    pending_node *producer = producer_of(scope, name);
    if (!producer || producer->state != UNNEEDED) return;
    producer->state = NEEDED;
    producer->below = *stack;
    *stack = producer;
}

static void emit_source(onnx_scope *scope, const onnx_node *source) {
    const lanner_node *plain = &source->plain;
    value **inputs = scope_array(scope, read_count(source), sizeof(value *));
    value **outputs = scope_array(scope, plain->output_count, sizeof(value *));
    for (size_t i = 0; outputs && i < read_count(source); i++)
        inputs[i] = value_of(scope, read_name(source, i));
    if (!outputs || !build_ok(builder_of(scope))) return;
    onnx_call call = {builder_of(scope), .inputs = inputs, .input_count = plain->input_count,
                      .outputs = outputs, .output_count = plain->output_count};
    while (call.output_count && !*plain->outputs[call.output_count - 1]) call.output_count--;
    import_node(scope->context, source, &call);
    for (size_t i = 0; i < call.output_count; i++) {
        binding *entry = find_name(&scope->names, plain->outputs[i]);
        if (!entry || entry->bound_ahead) continue;
        entry->tensor = outputs[i];
        if (outputs[i] && !outputs[i]->name) outputs[i]->name = plain->outputs[i];
    }
}

/* Emits a node after those that it waits for. The stack is a list, as chains may be long. */
static void emit_when_ready(onnx_scope *scope, pending_node *top) {
    builder *build = builder_of(scope);
    top->below = NULL;
    while (top && build_ok(build)) {
        top->state = WAITING;
        blame(build, top->source);
        if (top->next_name == read_count(top->source)) {
            emit_source(scope, top->source);
            top->state = EMITTED;
            top = top->below;
            continue;
        }
        const char *name = read_name(top->source, top->next_name++);
        pending_node *producer = producer_of(scope, name);
        if (!producer || producer->state == EMITTED) continue;
        if (producer->state == WAITING)
            build_fail(build, LANNER_INVALID_MODEL, "the graph has a cycle through \"%s\"", name);
        producer->below = top;
        top = producer;
    }
}

void import_nodes(onnx_scope *scope, const onnx_graph *source, const onnx_declaration *wanted,
                  size_t count, value **results) {
    builder *build = builder_of(scope);
    const char *kind = build->kind, *name = build->name;
    pending_node *nodes = scope_array(scope, source->node_count, sizeof *nodes), *stack = NULL;
    for (size_t i = 0; i < source->constant_count && build_ok(build); i++)
        define(scope, source->constants[i].name, (binding){.constant = &source->constants[i]});
    for (size_t i = 0; nodes && i < source->node_count && build_ok(build); i++) {
        const lanner_node *plain = &(nodes[i].source = &source->nodes[i])->plain;
        for (size_t j = 0; j < plain->output_count; j++)
            define(scope, plain->outputs[j], (binding){.producer = &nodes[i]});
    }
    for (size_t i = 0; i < count; i++) mark_needed(scope, wanted[i].tensor.name, &stack);
    while (stack && build_ok(build)) {
        const onnx_node *needed = stack->source;
        stack = stack->below;
        blame(build, needed);
        for (size_t i = 0; i < read_count(needed); i++)
            mark_needed(scope, read_name(needed, i), &stack);
    }
    for (size_t i = 0; nodes && i < source->node_count && build_ok(build); i++)
        if (nodes[i].state == NEEDED) emit_when_ready(scope, &nodes[i]);
    build->kind = kind, build->name = name;
    for (size_t i = 0; i < count && build_ok(build); i++)
        results[i] = value_of(scope, wanted[i].tensor.name);
    arena_release(&scope->memory);
}

/* ---- Captures ---- */

typedef struct {
    builder *build;
    onnx_node *owner;
    arena memory;
    name_table captured, defined;
} capture_search;

static void note_defined(capture_search *search, const char *name) {
    remember_name(search->build, &search->defined, &search->memory, name, search);
}

static void note_read(capture_search *search, const char *name) {
    if (!*name || find_name(&search->defined, name) || find_name(&search->captured, name)) return;
    remember_name(search->build, &search->captured, &search->memory, name, search);
    onnx_node *owner = search->owner;
    append_text(search->build, &owner->captures, &owner->capture_count, name);
}

void find_captures(builder *build, onnx_node *source) {
    capture_search search = {build, source};
    for (size_t link = 0; link < source->plain.attribute_count && build_ok(build); link++) {
        const onnx_graph *inner = source->links[link].graph;
        if (!inner) continue;
        search.defined = (name_table){0};
        for (size_t i = 0; i < inner->input_count; i++)
            note_defined(&search, inner->inputs[i].tensor.name);
        for (size_t i = 0; i < inner->constant_count; i++)
            note_defined(&search, inner->constants[i].name);
        for (size_t i = 0; i < inner->node_count; i++)
            for (size_t j = 0; j < inner->nodes[i].plain.output_count; j++)
                note_defined(&search, inner->nodes[i].plain.outputs[j]);
        for (size_t i = 0; i < inner->node_count; i++)
            for (size_t j = 0; j < read_count(&inner->nodes[i]); j++)
                note_read(&search, read_name(&inner->nodes[i], j));
        for (size_t i = 0; i < inner->output_count; i++)
            note_read(&search, inner->outputs[i].tensor.name);
    }
    arena_release(&search.memory);
}
