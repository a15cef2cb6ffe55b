/* Sweeps a rule over a graph in place, in linear time. */
#include "passes/rewrite.h"

#include "ops/elements.h"

#include <math.h>
#include <string.h>

/* Of rewriting one node's result again, and of following dead nodes back. Stopping early costs
 * only a missed chance. */
#define MAX_REPEATS 16
#define MAX_RELEASE_DEPTH 16
#define MAX_PROBES 8
#define LARGEST_COMPARED_BYTES 16

static void release_node(const node *self, int depth) {
    for (size_t i = 0; i < self->input_count; i++) {
        value *input = self->inputs[i];
        if (!input || is_constant(input) || --input->readers) continue;
        if (depth && input->producer && input->producer->output_count == 1)
            release_node(input->producer, depth - 1);
    }
}

static void count_reads(value *const *values, size_t count, size_t times) {
    for (size_t i = 0; i < count; i++)
        if (values[i] && !is_constant(values[i])) values[i]->readers += times;
}

static void hand_over_readers(const node *self, value *successor) {
    value *output = self->outputs[0];
    count_reads(&successor, 1, output->readers);
    if (successor->producer && !successor->name) successor->name = output->name;
    output->readers = 0;
    if (self->output_count == 1) release_node(self, MAX_RELEASE_DEPTH);
}

static value *apply_rule(builder *build, rewrite_rule *rule, const node *self) {
    const graph *network = build->graph;
    value *result = self->outputs[0];
    for (int repeat = 0; repeat < MAX_REPEATS; repeat++) {
        const size_t first_new = network->node_count;
        build->name = self->name;
        build->kind = self->kind;
        value *successor = rule(build, self);
        if (!build_ok(build)) break;
        for (size_t i = first_new; i < network->node_count; i++)
            count_reads(network->nodes[i]->inputs, network->nodes[i]->input_count, 1);
        if (!successor) break;
        hand_over_readers(self, successor);
        result = successor;
        self = successor->producer;
        if (!self || self->position < first_new || self->output_count != 1) break;
    }
    return result;
}

/* Exporters give each use of a number a constant of its own. */
static bool is_small_constant(const value *tensor) {
    return tensor && tensor->data && value_bytes(tensor) <= LARGEST_COMPARED_BYTES;
}

static bool same_value(const value *a, const value *b) {
    return a == b || (is_small_constant(a) && is_small_constant(b) && a->type == b->type &&
                      same_shape(a, b) && memcmp(a->data, b->data, value_bytes(a)) == 0);
}

static bool are_twins(const node *a, const node *b) {
    if (a->op != b->op || a->input_count != b->input_count) return false;
    for (size_t i = 0; i < a->input_count; i++)
        if (!same_value(a->inputs[i], b->inputs[i])) return false;
    return a->settings == b->settings ||
           (a->op->settings_size && memcmp(a->settings, b->settings, a->op->settings_size) == 0);
}

typedef struct {
    const node **slots;
    size_t size; /* a power of two */
} node_table;

/* Returns the node's earlier twin, or else enters the node. */
static const node *find_twin(const node_table *table, const node *self) {
    if (self->output_count != 1 || self->op->never_folds) return NULL;
    uint64_t hash = self->outputs[0]->count;
    for (size_t i = 0; i < self->input_count; i++)
        if (self->inputs[i] && !is_constant(self->inputs[i]))
            hash = (hash + self->inputs[i]->index + 1) * 0x9e3779b97f4a7c15;
    for (size_t probe = 0; probe < MAX_PROBES; probe++) {
        const node **slot = &table->slots[((hash >> 32) + probe) & (table->size - 1)];
        if (!*slot) *slot = self;
        if (*slot == self) break;
        if ((*slot)->outputs[0]->readers && are_twins(*slot, self)) return *slot;
    }
    return NULL;
}

static value *merge_twin(const node_table *table, value *result) {
    const node *twin = result->producer ? find_twin(table, result->producer) : NULL;
    if (!twin) return result;
    hand_over_readers(result->producer, twin->outputs[0]);
    return twin->outputs[0];
}

static void redirect(value **values, size_t count, value *const *successors) {
    for (size_t i = 0; i < count; i++)
        if (values[i] && !is_constant(values[i]) && successors[values[i]->index])
            values[i] = successors[values[i]->index];
}

void rewrite_graph(builder *build, rewrite_rule *rule, bool merges_twins) {
    graph *network = build->graph;
    const graph before = *network;
    node_table twins = {.size = 1};
    while (merges_twins && twins.size < 2 * before.node_count) twins.size *= 2;
    twins.slots = BUILD_NEW(build, const node *, twins.size);
    value **successors = BUILD_NEW(build, value *, before.value_count);
    if (!successors) return;
    network->nodes = NULL;
    network->node_count = 0;
    for (size_t i = 0; i < before.node_count && build_ok(build); i++) {
        node *self = before.nodes[i];
        redirect(self->inputs, self->input_count, successors);
        place_node(build, self);
        const size_t placed = self->position;
        value *result = apply_rule(build, rule, self);
        if (merges_twins && result->producer && result->producer->position >= placed)
            result = merge_twin(&twins, result);
        successors[self->outputs[0]->index] = result;
    }
    build->name = build->kind = NULL;
    if (!build_ok(build)) return;
    redirect(network->outputs, network->output_count, successors);
    tidy_graph(network);
}

value *unary_argument(const value *tensor, unary_function function) {
    const node *self = made_by(tensor, &unary_operator);
    return self && ((const unary_settings *)self->settings)->function == function ? self->inputs[0]
                                                                                  : NULL;
}

value *const *binary_operands(const value *tensor, binary_function function) {
    const node *self = made_by(tensor, &binary_operator);
    return self && ((const binary_settings *)self->settings)->function == function ? self->inputs
                                                                                   : NULL;
}

bool read_scalar(const value *tensor, double *number) {
    if (!tensor || !tensor->data || tensor->count != 1) return false;
    *number = read_real(tensor->type, tensor->data, 0);
    return true;
}

static value *without_scalar(const value *tensor, binary_function function, bool commutes,
                             double *number) {
    value *const *sides = binary_operands(tensor, function);
    for (int side = 0; sides && side <= commutes; side++)
        if (read_scalar(sides[!side], number) && isfinite(*number) &&
            same_shape(sides[side], tensor))
            return sides[side];
    return NULL;
}

value *without_addend(const value *tensor, double *addend) {
    value *x = without_scalar(tensor, BINARY_SUBTRACT, false, addend);
    if (x) *addend = -*addend;
    return x ? x : without_scalar(tensor, BINARY_ADD, true, addend);
}

value *without_factor(const value *tensor, double *factor) {
    value *x = without_scalar(tensor, BINARY_DIVIDE, false, factor);
    if (!x) return without_scalar(tensor, BINARY_MULTIPLY, true, factor);
    if (*factor == 0) return NULL;
    *factor = 1 / *factor;
    return x;
}

value *emit_variant(builder *build, const node *original, const void *settings,
                    value *const *inputs) {
    build->name = original->name;
    build->kind = original->kind;
    value *result = emit(build, original->op, settings, inputs, original->input_count);
    if (result->producer) result->producer->prepared = original->prepared;
    return result;
}
