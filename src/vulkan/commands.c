/* Builds commands, finds the level at which each may run, and lays out the workspace. */
#include "base/half.h"
#include "vulkan/lowering.h"
#include "vulkan/weights.h"

#include <stdlib.h>

#define LARGEST_PARAMETER ((int64_t)1 << 30)

command new_dispatch(shader_name shader, const char *kernel, int threads) {
    return (command){
        .step.kernel = kernel,
        .pipeline.key = {shader, .constant_count = 2, .constants = {(uint32_t)threads}},
        .groups = {1, 1, 1}};
}

void add_constant(command *call, int64_t number) {
    pipeline_key *key = &call->pipeline.key;
    key->constants[key->constant_count++] = (uint32_t)number;
}

void add_float_constant(command *call, float number) { add_constant(call, float_bits(number)); }

void add_parameter(command *call, int64_t number) {
    call->too_large |= llabs(number) > LARGEST_PARAMETER;
    call->parameters[call->parameter_count++] = (int32_t)number;
}

static uint32_t access_form(const view *x, int axis, bool written) {
    if (axis < 0) return 0;
    if (x->strides[axis] == 0 && !written) return FORM_SPLAT;
    if (x->strides[axis] != 1 || x->offset % 4) return 0;
    for (int other = 0; other < x->rank; other++)
        if (other != axis && x->strides[other] % 4) return 0;
    return FORM_VECTOR | (written && x->shape[axis] % 4 ? FORM_RAGGED : 0);
}

int64_t bind_view(lowering *plan, command *call, int slot, const view *x, int axis) {
    if (!x->home) return 0;
    const byte_range range = view_range(x);
    const bool half = x->type == LANNER_FLOAT16;
    call->slots[slot] = (binding){x->home, range};
    call->too_large |= range.bytes > plan->traits->buffer_range;
    call->pipeline.key.half |= half;
    call->pipeline.key.constants[1] |= (access_form(x, axis, slot == 0) | (half ? FORM_HALF : 0))
                                       << (FORM_BITS * slot);
    return view_count(x) ? x->offset - (int64_t)(range.offset / x->element_size) : 0;
}

static bool is_workspace(const lowering *plan, const block *home) {
    return home && home->buffer == &plan->owner->workspace;
}

/* Whole blocks are tracked: parts of one interleave, so their ranges overlap anyway. */
static void schedule(lowering *plan, command *call) {
    call->level = plan->first_level;
    for (int slot = 0; slot < MAX_SLOTS; slot++) {
        const block *home = call->slots[slot].home;
        if (is_workspace(plan, home))
            call->level = MAX(call->level, (slot == 0 ? home->last : home->written) + 1);
    }
    for (int slot = 0; slot < MAX_SLOTS; slot++) {
        block *home = call->slots[slot].home;
        if (!is_workspace(plan, home)) continue;
        if (!home->first) home->first = call->level;
        if (slot == 0) home->written = call->level;
        home->last = MAX(home->last, call->level);
    }
    plan->last_level = MAX(plan->last_level, call->level);
}

bool add_command(lowering *plan, const command *call) {
    builder *build = plan->build;
    if (!build_ok(build)) return true;
    for (int axis = 0; axis < 3; axis++)
        if (call->too_large || call->groups[axis] > plan->traits->most_groups[axis]) return false;
    segment *part = call->done ? &plan->code->setup : plan->current;
    if (part->command_count == MAX_NODES) return fail_too_large(plan), true;
    command *kept = arena_copy(build->memory, call, sizeof *call);
    command **list = arena_grow(build->memory, part->commands, part->command_count, sizeof kept);
    if (!kept || !list) return !build_check(build, out_of_memory(build->error));
    kept->step.name = plan->node->name ? plan->node->name : "";
    kept->step.kind = plan->node->kind;
    kept->step.device = plan->owner->name;
    kept->serial = part->command_count;
    if (!call->done) schedule(plan, kept);
    part->commands = list;
    list[part->command_count++] = kept;
    return true;
}

void fail_too_large(lowering *plan) {
    build_fail(plan->build, LANNER_LIMIT_EXCEEDED,
               "it is too large to split for this GPU, whose shaders reach %zu bytes of a tensor",
               plan->traits->buffer_range);
}

static int by_first_use(const void *a, const void *b) {
    const block *x = *(block *const *)a, *y = *(block *const *)b;
    if (x->first != y->first) return x->first < y->first ? -1 : 1;
    return (x->bytes < y->bytes) - (x->bytes > y->bytes);
}

/* A block takes the first gap among those that are live at its first level. Memory is thus reused
 * only across a barrier that the data needed anyway. */
size_t lay_out_workspace(lowering *plan) {
    if (plan->block_count) qsort(plan->blocks, plan->block_count, sizeof(block *), by_first_use);
    block *live = NULL;
    size_t bytes = 0;
    for (size_t i = 0; i < plan->block_count; i++) {
        block *next = plan->blocks[i], **place = &live;
        if (!next->first) continue;
        while (*place) {
            if ((*place)->last < next->first) {
                *place = (*place)->next_live;
                continue;
            }
            if (next->offset + next->bytes <= (*place)->offset) break;
            next->offset = (*place)->offset + (*place)->bytes;
            place = &(*place)->next_live;
        }
        next->next_live = *place;
        *place = next;
        bytes = MAX(bytes, next->offset + next->bytes);
    }
    return bytes;
}
