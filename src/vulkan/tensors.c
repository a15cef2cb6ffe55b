/* Gives values their views, and moves them to and from the device. */
#include "ops/movement.h"
#include "vulkan/lowering.h"
#include "vulkan/weights.h"

/* Below this, looking for an earlier upload of a constant costs more than another. */
#define SMALLEST_SHARED_BYTES 4096
#define MAX_NESTED_CONCATS 32

static block *new_block(lowering *plan, size_t bytes) {
    builder *build = plan->build;
    block *home = BUILD_NEW(build, block, 1);
    if (!home) return &plan->spare;
    block **list = arena_grow(build->memory, plan->blocks, plan->block_count, sizeof home);
    if (!list) {
        build_check(build, out_of_memory(build->error));
        return &plan->spare;
    }
    plan->blocks = list;
    list[plan->block_count++] = home;
    *home = (block){&plan->owner->workspace, 0, (size_t)round_up((int64_t)bytes, BLOCK_ALIGNMENT)};
    return home;
}

view new_view(lowering *plan, lanner_type type, int rank, const int64_t *shape,
              bool channels_last) {
    size_t count;
    if (build_ok(plan->build) &&
        count_elements(type, rank, shape, plan->build->memory_budget, &count, plan->build->error))
        build_check(plan->build,
                    blame_node(plan->build->error, plan->node->kind, plan->node->name));
    if (!build_ok(plan->build)) shape = failed_value()->shape;
    view x = channels_last && (rank == 3 || rank == 4) ? channels_last_view(NULL, type, rank, shape)
                                                       : dense_view(NULL, type, rank, shape);
    x.home = new_block(plan, view_range(&x).bytes);
    return x;
}

static block *upload_constant(lowering *plan, block_store *store, const void *data, size_t bytes) {
    builder *build = plan->build;
    vulkan_backend *owner = plan->owner;
    block *home = NULL;
    if (build_ok(build))
        build_check(build, store_block(owner->device, store, bytes, &home, build->error));
    if (build_ok(build))
        build_check(build, upload_bytes(&owner->uploads, home, data, bytes, build->error));
    return build_ok(build) ? home : NULL;
}

static resident *find_resident(resident *list, const value *constant) {
    while (list && (list->constant->data != constant->data ||
                    value_bytes(list->constant) != value_bytes(constant)))
        list = list->next;
    return list;
}

/* NULL after any failure. */
static block *constant_block(lowering *plan, const value *constant) {
    const size_t bytes = value_bytes(constant);
    block_store *store = &plan->code->constants;
    if (bytes < SMALLEST_SHARED_BYTES) return upload_constant(plan, store, constant->data, bytes);
    resident *entry = find_resident(plan->owner->residents, constant);
    if (entry) store = &plan->owner->weights;
    else entry = find_resident(plan->residents, constant);
    if (!entry) {
        entry = BUILD_NEW(plan->build, resident, 1);
        if (!entry) return NULL;
        *entry = (resident){constant, NULL, plan->residents};
        plan->residents = entry;
    }
    if (!entry->home) entry->home = upload_constant(plan, store, constant->data, bytes);
    return entry->home;
}

view uploaded_view(lowering *plan, const float *data, int rank, const int64_t *shape) {
    const size_t bytes = (size_t)shape_product(shape, 0, rank) * sizeof *data;
    block *home = upload_constant(plan, &plan->code->constants, data, bytes);
    return dense_view(home ? home : &plan->spare, LANNER_FLOAT32, rank, shape);
}

size_t staging_offset(lowering *plan, const value *tensor) {
    gpu_program *code = plan->code;
    if (!code->staged[tensor->index]) {
        code->staged[tensor->index] = code->staging_bytes + 1;
        code->staging_bytes += (size_t)round_up((int64_t)value_bytes(tensor), CACHE_LINE);
    }
    return code->staged[tensor->index] - 1;
}

static void add_transfer(lowering *plan, command_kind kind, const value *tensor, const view *x) {
    const bool up = kind == COMMAND_UPLOAD;
    command transfer = {kind, .step.kernel = up ? "upload" : "download",
                        .staging_offset = staging_offset(plan, tensor)};
    transfer.slots[!up] =
        (binding){x->home, {(size_t)x->offset * x->element_size, value_bytes(tensor)}};
    if (tensor->count) add_command(plan, &transfer);
}

view device_view(lowering *plan, const value *tensor) {
    if (!tensor) return (view){0};
    if (is_constant(tensor)) {
        block *home = constant_block(plan, tensor);
        return dense_view(home ? home : &plan->spare, tensor->type, tensor->rank, tensor->shape);
    }
    view *x = &plan->views[tensor->index];
    if (!x->home) {
        *x = new_view(plan, tensor->type, tensor->rank, tensor->shape, false);
        add_transfer(plan, COMMAND_UPLOAD, tensor, x);
    }
    return *x;
}

void download(lowering *plan, const value *tensor) {
    view x = plan->views[tensor->index];
    if (tensor->count && (x.type != tensor->type || !is_dense(&x))) {
        const view stored = x;
        x = new_view(plan, tensor->type, x.rank, x.shape, false);
        add_copy(plan, x, stored);
    }
    add_transfer(plan, COMMAND_DOWNLOAD, tensor, &x);
}

void add_check(lowering *plan, input_test *test, unsigned inputs) {
    input_check *check = BUILD_NEW(plan->build, input_check, 1);
    if (!check) return;
    *check = (input_check){plan->node, test, .next = plan->current->checks};
    plan->current->checks = check;
    for (size_t i = 0; i < MAX_CHECKED_INPUTS; i++) {
        const value *source = inputs >> i & 1 ? plan->node->inputs[i] : NULL;
        if (!source || is_constant(source)) continue;
        while (!plan->code->staged[source->index]) source = source->producer->inputs[0];
        check->staged[i] = plan->code->staged[source->index];
    }
}

static lanner_type type_for(const lowering *plan, const value *tensor) {
    return plan->leaves[tensor->index] ? tensor->type : plan->owner->storage_type;
}

lanner_type result_type(const lowering *plan) { return type_for(plan, plan->node->outputs[0]); }

static view place_value(lowering *plan, const value *tensor, bool channels_last, int depth) {
    view *x = &plan->views[tensor->index];
    if (x->home) return *x;
    channels_last |= plan->feeds_windows[tensor->index];
    const node *concat = tensor->reader;
    if (!depth || !concat || concat->op != &concat_operator || plan->leaves[tensor->index] ||
        plan->phases[concat->position] != plan->phases[tensor->producer->position])
        return *x = new_view(plan, type_for(plan, tensor), tensor->rank, tensor->shape,
                             channels_last);
    const int axis = ((const axis_settings *)concat->settings)->axis;
    int64_t start = 0;
    for (size_t i = 0; concat->inputs[i] != tensor; i++) start += concat->inputs[i]->shape[axis];
    const view whole = place_value(plan, concat->outputs[0], channels_last, depth - 1);
    return *x = sliced(whole, axis, start, tensor->shape[axis]);
}

view result_view(lowering *plan, bool channels_last) {
    return place_value(plan, plan->node->outputs[0], channels_last, MAX_NESTED_CONCATS);
}

view copied(lowering *plan, view x, bool channels_last) {
    const view copy = new_view(plan, x.type, x.rank, x.shape, channels_last);
    add_copy(plan, copy, x);
    return copy;
}

view reshaped(lowering *plan, view x, int rank, const int64_t *shape) {
    if (!x.home || (build_ok(plan->build) && try_reshape(&x, rank, shape))) return x;
    return dense_view(copied(plan, x, false).home, x.type, rank, shape);
}

view made_dense(lowering *plan, view x) {
    return !x.home || is_dense(&x) ? x : copied(plan, x, false);
}

bool is_reachable(const lowering *plan, const view *x) {
    return view_range(x).bytes <= plan->traits->buffer_range;
}

view made_reachable(lowering *plan, view x) {
    return is_reachable(plan, &x) ? x : made_dense(plan, x);
}
