/* Wraps runs of nodes in composites that expand to those nodes again. */
#include "ops/group.h"

/* A group has at most so many nodes or groups directly inside it. */
#define GROUP_SIZE 8

typedef struct {
    builder *build;
    node *const *nodes;
    value **copies;
    const size_t *last_reads;
} grouping;

static void expand_group(builder *build, const node *self, value **outputs) {
    inline_graph(build, self->settings, self->inputs, outputs);
}

/* Its settings are the graph of its nodes. */
static const operator_record group_operator = {.name = "Group", .expand = expand_group};

/* The values that cross a group's border: its inputs, and then its outputs. */
typedef struct {
    value **originals, **outer;
    size_t count;
} crossings;

static bool is_input_of(const graph *inner, const value *copy) {
    return copy->index < inner->input_count && inner->inputs[copy->index] == copy;
}

static void take_inputs(const grouping *all, const node *reader, crossings *border) {
    for (size_t i = 0; i < reader->input_count && build_ok(all->build); i++) {
        value *input = reader->inputs[i], *copy = copy_of(all->copies, input);
        if (!copy || is_constant(copy) || is_input_of(all->build->graph, copy)) continue;
        border->originals[border->count] = input;
        border->outer[border->count++] = copy;
        all->copies[input->index] = add_input(all->build, input->name);
    }
}

static void give_outputs(const grouping *all, const node *writer, size_t end, crossings *border) {
    for (size_t i = 0; i < writer->output_count; i++) {
        value *output = writer->outputs[i];
        if (all->last_reads[output->index] < end) continue;
        border->originals[border->count++] = output;
        add_output(all->build, all->copies[output->index]);
    }
}

static void emit_run(const grouping *all, size_t begin, size_t end);

static void emit_group(const grouping *all, size_t begin, size_t end) {
    builder *build = all->build;
    size_t most = 0;
    for (size_t i = begin; i < end; i++)
        most += all->nodes[i]->input_count + all->nodes[i]->output_count;
    crossings border = {BUILD_NEW(build, value *, most), BUILD_NEW(build, value *, most)};
    graph *outer = build->graph, *inner = begin_graph(build);
    for (size_t i = begin; i < end; i++) take_inputs(all, all->nodes[i], &border);
    const size_t inputs = border.count;
    emit_run(all, begin, end);
    for (size_t i = begin; i < end && build_ok(build); i++)
        give_outputs(all, all->nodes[i], end, &border);
    build->graph = outer;
    if (!build_ok(build)) return;
    emit_node(build, &group_operator, inner, border.outer, inputs, border.outer + inputs,
              border.count - inputs);
    for (size_t i = 0; i < border.count; i++)
        all->copies[border.originals[i]->index] = border.outer[i];
}

static void emit_run(const grouping *all, size_t begin, size_t end) {
    if (end - begin <= GROUP_SIZE) {
        emit_copies(all->build, all->nodes + begin, end - begin, all->copies);
        return;
    }
    size_t length = GROUP_SIZE;
    while (length * GROUP_SIZE < end - begin) length *= GROUP_SIZE;
    for (; begin < end; begin += length) emit_group(all, begin, MIN(begin + length, end));
}

void emit_in_groups(builder *build, node *const *nodes, size_t count, value **copies,
                    const size_t *last_reads) {
    const grouping all = {build, nodes, copies, last_reads};
    /* Older groups join no new one, or each plan could nest them deeper. */
    for (size_t begin = 0, end; begin < count; begin = end) {
        for (end = begin + 1; end < count; end++)
            if (nodes[end]->op == &group_operator || nodes[begin]->op == &group_operator) break;
        emit_run(&all, begin, end);
    }
}
