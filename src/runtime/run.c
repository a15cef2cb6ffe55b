/* The public calls that run or plan a model, and their handling of a batch: in wide parts where the
 * graph keeps items apart, else item by item. */
#include "ops/walk.h"
#include "runtime/arguments.h"

#include <string.h>

/* A batch, divided into parts that each run as one. */
typedef struct {
    arguments given;
    plan_key key; /* for one item */
    int64_t part_size;
} batch_job;

/* The largest part that the back end likes, or 1 if items must run alone. */
static lanner_status choose_part_size(const execution *run, batch_job *job) {
    const graph *network = job->key.source;
    job->part_size = 1;
    for (size_t i = 0; i < network->input_count; i++)
        if (!job->given.per_item[i] && network->inputs[i]->readers) return LANNER_OK;
    plan *single;
    TRY(borrow_plan(run->model, &job->key, &single, run->error));
    if (single->widens && single->code) {
        const size_t item_bytes = MAX(single->code->workspace_bytes, 1);
        const size_t threads = (size_t)run->model->settings.threads;
        const size_t liked = run->model->backend->batch_bytes;
        size_t items = liked ? MAX(liked / item_bytes / threads, 1) * threads : SIZE_MAX;
        items = MIN(items, run->model->settings.memory_budget / item_bytes / 2);
        job->part_size = (int64_t)MAX(MIN(items, (size_t)job->given.batch), 1);
    }
    return_plan(run->model, single);
    return LANNER_OK;
}

static lanner_status begin_job(const execution *run, const lanner_tensor *inputs, size_t count,
                               bool needs_data, arena *scratch, batch_job *job) {
    const graph *network = run->model->source.graph;
    TRY(match_arguments(run, inputs, count, needs_data, scratch, &job->given));
    job->key = (plan_key){network, job->given.inputs, NULL, 1, NULL};
    job->part_size = 1;
    if (job->given.batch == 1) return LANNER_OK;
    lanner_tensor *item =
        arena_copy(scratch, job->given.inputs, network->input_count * sizeof *item);
    if (!item) return out_of_memory(run->error);
    for (size_t i = 0; i < network->input_count; i++)
        if (job->given.per_item[i]) item[i].shape[0] = 1;
    job->key.inputs = item;
    return choose_part_size(run, job);
}

/* Gives a lone item's result a batch axis, unless every item's has one. */
static lanner_status add_batch_axes(const execution *run, lanner_tensor *parts, size_t count) {
    bool all_have_one = true;
    for (size_t i = 0; i < count; i++) all_have_one &= parts[i].rank > 0 && parts[i].shape[0] == 1;
    for (size_t i = 0; i < count && !all_have_one; i++) {
        if (parts[i].rank == MAX_RANK)
            return fail(run->error, LANNER_LIMIT_EXCEEDED, "it has no room for a batch axis");
        memmove(parts[i].shape + 1, parts[i].shape, (size_t)parts[i].rank++ * sizeof(int64_t));
        parts[i].shape[0] = 1;
    }
    return LANNER_OK;
}

static lanner_status join_parts(const execution *run, const batch_job *job, lanner_tensor *parts,
                                size_t count, lanner_tensor *whole) {
    if (job->part_size == 1) TRY(add_batch_axes(run, parts, count));
    *whole = parts[0];
    whole->data = NULL;
    bool uneven = false;
    for (size_t i = 1; i < count; i++) {
        for (int axis = 1; axis < whole->rank; axis++) {
            uneven |= parts[i].shape[axis] != whole->shape[axis];
            whole->shape[axis] = MAX(whole->shape[axis], parts[i].shape[axis]);
        }
        if (parts[i].type != whole->type || parts[i].rank != whole->rank ||
            (uneven && !run->model->source.pads_items))
            return fail(run->error, LANNER_INVALID_SHAPE,
                        "it has shape %s for one item of the batch and %s for another; run the "
                        "items one at a time",
                        format_shape(parts[0].rank, parts[0].shape).text,
                        format_shape(parts[i].rank, parts[i].shape).text);
    }
    whole->shape[0] = job->given.batch;
    TRY(allocate_tensor(run, whole));
    if (uneven) memset(whole->data, 0, tensor_bytes(whole));
    const size_t part_bytes =
        tensor_bytes(whole) / (size_t)whole->shape[0] * (size_t)job->part_size;
    for (size_t i = 0; i < count; i++)
        copy_placed(whole->rank, parts[i].shape, lanner_type_size(whole->type),
                    (char *)whole->data + i * part_bytes,
                    dense_placement(whole->rank, whole->shape), parts[i].data,
                    dense_placement(whole->rank, parts[i].shape));
    return LANNER_OK;
}

/* `parts` has a row of `part_count` results for each output. */
static lanner_status run_parts(const execution *run, const batch_job *job, arena *scratch,
                               lanner_tensor *parts, size_t part_count, lanner_tensor *outputs) {
    const graph *network = job->key.source;
    lanner_tensor *inputs = ARENA_NEW(scratch, lanner_tensor, network->input_count);
    if (!inputs) return out_of_memory(run->error);
    plan_key key = job->key;
    for (size_t part = 0; part < part_count; part++) {
        const int64_t first = (int64_t)part * job->part_size;
        key.batch = MIN(job->part_size, job->given.batch - first);
        for (size_t i = 0; i < network->input_count; i++) {
            inputs[i] = key.inputs[i];
            if (!job->given.per_item[i]) continue;
            const size_t skipped = (size_t)first * tensor_bytes(&inputs[i]);
            if (skipped) inputs[i].data = (char *)inputs[i].data + skipped;
            inputs[i].shape[0] = key.batch;
        }
        TRY(check_cancelled(run));
        TRY(run_graph(run, &key, inputs, outputs));
        for (size_t i = 0; i < network->output_count; i++) {
            parts[i * part_count + part] = outputs[i];
            outputs[i].data = NULL;
        }
    }
    for (size_t i = 0; i < network->output_count; i++)
        if (join_parts(run, job, parts + i * part_count, part_count, &outputs[i]))
            return prefix_error(run->error, "output \"%s\": ", run->model->source.outputs[i].name);
    return LANNER_OK;
}

static lanner_status run_job(const execution *run, batch_job *job, arena *scratch,
                             lanner_tensor *outputs) {
    if (job->part_size == job->given.batch) {
        job->key.batch = job->part_size;
        return run_graph(run, &job->key, job->given.inputs, outputs);
    }
    const size_t output_count = job->key.source->output_count;
    const size_t part_count = (size_t)divide_up(job->given.batch, job->part_size);
    lanner_tensor *parts =
        ARENA_NEW(scratch, lanner_tensor, size_product(output_count, part_count));
    if (!parts) return out_of_memory(run->error);
    const lanner_status status = run_parts(run, job, scratch, parts, part_count, outputs);
    free_tensors(parts, output_count * part_count);
    if (status != LANNER_OK) free_tensors(outputs, output_count);
    return status;
}

lanner_status lanner_run(lanner_model *model, const lanner_tensor *inputs, size_t input_count,
                         lanner_tensor *outputs, const lanner_run_options *options,
                         lanner_error *error) {
    lanner_error unwanted;
    execution run = {.model = model, .error = error ? error : &unwanted};
    if (options) run.options = *options;
    if (run.options.profile) run.started = clock_seconds();
    const size_t output_count = model->source.graph->output_count;
    for (size_t i = 0; i < output_count; i++) outputs[i] = (lanner_tensor){0};

    char room[RUN_SCRATCH_BYTES];
    arena scratch = ARENA_OVER(room);
    batch_job job;
    lanner_status status = begin_job(&run, inputs, input_count, true, &scratch, &job);
    if (status == LANNER_OK) status = run_job(&run, &job, &scratch, outputs);
    arena_release(&scratch);
    for (size_t i = 0; i < output_count; i++) outputs[i].name = model->source.outputs[i].name;
    return status;
}

static lanner_status describe_job(const execution *run, batch_job *job, lanner_summary *summary) {
    lanner_model *model = run->model;
    plan *found;
    job->key.batch = job->part_size;
    TRY(borrow_plan(model, &job->key, &found, run->error));
    *summary =
        (lanner_summary){.partial = found->rest || found->loop_count,
                         .weight_bytes = model->constant_bytes + model->backend->weight_bytes,
                         .threads = model->settings.threads,
                         .instruction_set = isa_name(model->settings.isa)};
    const program *code = found->code;
    for (size_t i = 0; code && i < code->step_count; i++) {
        lanner_step step = code->steps[i];
        step.multiply_adds =
            step.multiply_adds / (uint64_t)job->part_size * (uint64_t)job->given.batch;
        summary->multiply_adds += step.multiply_adds;
        if (run->options.profile) run->options.profile(run->options.context, &step);
    }
    summary->workspace_bytes = code ? code->workspace_bytes : 0;
    return_plan(model, found);
    return LANNER_OK;
}

lanner_status lanner_describe(lanner_model *model, const lanner_tensor *inputs, size_t input_count,
                              lanner_summary *summary, lanner_step_function *step, void *context,
                              lanner_error *error) {
    lanner_error unwanted;
    const execution run = {model, {NULL, step, context}, 0, error ? error : &unwanted};
    arena scratch = {0};
    batch_job job;
    lanner_status status = begin_job(&run, inputs, input_count, false, &scratch, &job);
    if (status == LANNER_OK) status = describe_job(&run, &job, summary);
    arena_release(&scratch);
    return status;
}
