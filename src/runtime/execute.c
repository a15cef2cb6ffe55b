/* Runs a graph: a plan's program and loops, then a plan for what remains, until nothing does. */
#include "runtime/execute.h"

#include "base/spares.h"
#include "base/team.h"

#include <string.h>

/* A result that the plan only passes on is copied by all threads, from this size on. */
#define SHARED_COPY_BYTES ((size_t)256 << 10)

/* Tensors, some of whose data is ours to free or to pass on. */
typedef struct {
    lanner_tensor *tensors;
    bool *owned;
    size_t count;
} tensor_list;

lanner_status check_cancelled(const execution *run) {
    if (!run->options.cancelled || !run->options.cancelled(run->options.context)) return LANNER_OK;
    return fail(run->error, LANNER_CANCELLED, "the run was cancelled");
}

lanner_status allocate_tensor(const execution *run, lanner_tensor *tensor) {
    size_t count;
    tensor->data = NULL;
    TRY(count_elements(tensor->type, tensor->rank, tensor->shape,
                       run->model->settings.memory_budget, &count, run->error));
    tensor->data = allocate_result(run->model, count * lanner_type_size(tensor->type));
    return tensor->data ? LANNER_OK : out_of_memory(run->error);
}

void free_tensors(lanner_tensor *tensors, size_t count) {
    for (size_t i = 0; i < count; i++) lanner_tensor_free(&tensors[i]);
}

static lanner_status new_list(const execution *run, arena *scratch, size_t count,
                              tensor_list *list) {
    list->tensors = ARENA_NEW(scratch, lanner_tensor, count);
    list->owned = ARENA_NEW(scratch, bool, count);
    list->count = list->tensors && list->owned ? count : 0;
    return list->count == count ? LANNER_OK : out_of_memory(run->error);
}

static void free_list(tensor_list *list) {
    for (size_t i = 0; i < list->count; i++)
        if (list->owned[i]) lanner_tensor_free(&list->tensors[i]);
    list->count = 0;
}

static lanner_tensor fetch(const tensor_list *slots, tensor_source source) {
    if (source.constant) return value_as_tensor(source.constant, source.constant->data);
    return source.slot == NO_SLOT ? (lanner_tensor){0} : slots->tensors[source.slot];
}

/* Whether the caller now owns the source's data. */
static bool take_ownership(tensor_list *slots, tensor_source source) {
    if (source.constant || !slots->owned[source.slot]) return false;
    slots->owned[source.slot] = false;
    return true;
}

static lanner_status run_program(const execution *run, const plan *current, arena *scratch,
                                 tensor_list *slots) {
    const size_t first = current->key.source->input_count, end = first + current->product_count;
    void **data = ARENA_NEW(scratch, void *, end);
    if (!data) return out_of_memory(run->error);
    for (size_t i = first; i < end; i++) {
        slots->tensors[i] = current->products[i - first];
        TRY(allocate_tensor(run, &slots->tensors[i]));
    }
    for (size_t i = 0; i < end; i++) data[i] = slots->tensors[i].data;
    const program_call call = {(const void *const *)data, data + first, run->options.profile,
                               run->options.context, run->started};
    backend *device = run->model->backend;
    return device->run(device, current->code, &call, run->error);
}

/* `slots` holds the plan's inputs on entry, and all its slots on return. */
static lanner_status run_plan(const execution *run, plan *current, arena *scratch,
                              tensor_list *slots) {
    tensor_list all;
    TRY(new_list(run, scratch, current->slot_count, &all));
    for (size_t i = 0; i < all.count; i++) {
        if (i < slots->count) all.tensors[i] = slots->tensors[i];
        all.owned[i] = i >= slots->count || (slots->owned && slots->owned[i]);
    }
    *slots = all;
    if (current->code) TRY(run_program(run, current, scratch, slots));
    for (size_t i = 0; i < current->loop_count; i++) {
        const planned_loop *loop = &current->loops[i];
        lanner_tensor *inputs = ARENA_NEW(scratch, lanner_tensor, loop->node->input_count);
        if (!inputs) return out_of_memory(run->error);
        for (size_t j = 0; j < loop->node->input_count; j++)
            inputs[j] = fetch(slots, loop->inputs[j]);
        TRY(run_loop(run, current, loop->node, inputs, slots->tensors + loop->first_output));
    }
    return LANNER_OK;
}

/* Replaces the slots by the inputs of the plan's remainder. */
static lanner_status pass_on(const execution *run, const plan *current, arena *scratch,
                             tensor_list *slots) {
    tensor_list next;
    TRY(new_list(run, scratch, current->result_count, &next));
    for (size_t i = 0; i < next.count; i++) {
        next.tensors[i] = fetch(slots, current->results[i]);
        next.owned[i] = take_ownership(slots, current->results[i]);
    }
    free_list(slots);
    *slots = next;
    return LANNER_OK;
}

typedef struct {
    char *target;
    const char *source;
    size_t bytes, parts;
} shared_copy;

static void copy_part(void *context, size_t index, int worker) {
    (void)worker;
    const shared_copy *copy = context;
    const size_t begin = copy->bytes * index / copy->parts,
                 end = copy->bytes * (index + 1) / copy->parts;
    memcpy(copy->target + begin, copy->source + begin, end - begin);
}

static lanner_status hand_out(const execution *run, const plan *current, tensor_list *slots,
                              lanner_tensor *outputs) {
    for (size_t i = 0; i < current->result_count; i++) {
        const lanner_tensor result = fetch(slots, current->results[i]);
        outputs[i] = result;
        if (take_ownership(slots, current->results[i])) continue;
        TRY(allocate_tensor(run, &outputs[i]));
        const size_t bytes = tensor_bytes(&result);
        const int threads = bytes < SHARED_COPY_BYTES ? 1 : run->model->settings.threads;
        shared_copy copy = {outputs[i].data, result.data, bytes, (size_t)threads};
        if (bytes) team_for(threads, copy.parts, copy_part, &copy);
    }
    return LANNER_OK;
}

/* Leaves the last plan that it borrowed in `*current`. */
static lanner_status run_plans(const execution *run, plan_key key, arena *scratch,
                               tensor_list *slots, plan **current, lanner_tensor *outputs) {
    for (;;) {
        plan *previous = *current;
        const lanner_status found = borrow_plan(run->model, &key, current, run->error);
        return_plan(run->model, previous);
        TRY(found);
        TRY(run_plan(run, *current, scratch, slots));
        if (!(*current)->rest) return hand_out(run, *current, slots, outputs);
        TRY(pass_on(run, *current, scratch, slots));
        TRY(check_cancelled(run));
        key = (plan_key){(*current)->rest, slots->tensors, (*current)->rest_known, 1, *current};
    }
}

lanner_status run_graph(const execution *run, const plan_key *key, const lanner_tensor *inputs,
                        lanner_tensor *outputs) {
    char room[RUN_SCRATCH_BYTES];
    arena scratch = ARENA_OVER(room);
    tensor_list slots = {(lanner_tensor *)inputs, NULL, key->source->input_count};
    plan *current = NULL;
    for (size_t i = 0; i < key->source->output_count; i++) outputs[i].data = NULL;
    const lanner_status status = run_plans(run, *key, &scratch, &slots, &current, outputs);
    if (status != LANNER_OK) free_tensors(outputs, key->source->output_count);
    if (slots.owned) free_list(&slots);
    return_plan(run->model, current);
    arena_release(&scratch);
    return status;
}
