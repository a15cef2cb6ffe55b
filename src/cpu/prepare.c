/* Packs a model's constant weights at load, on all threads, straight from the mapped file. */
#include "base/file.h"
#include "base/team.h"
#include "cpu/packing.h"
#include "ops/quantized_layer.h"

#include <stdio.h>

/* One thread packs about this much at a time. */
#define PIECE_BYTES ((int64_t)1 << 20)

/* Beyond these a panel outgrows the cache, or the layer is surely bound by its weights. */
#define LEAST_PAIRED_DEPTH 16
#define MOST_PAIRED_DEPTH 4096
#define MOST_PAIRED_PANELS 256
#define MOST_PAIRED_BYTES ((size_t)12 << 20)

/* The shape rules have not run yet, so this checks what packing relies on. */
static bool can_prepare(const node *layer) {
    const value *weights = layer->inputs[LAYER_WEIGHTS];
    if (is_quantized_layer(layer)) {
        const value *zeros = layer->inputs[LAYER_WEIGHT_ZERO];
        return !zeros || (zeros->data && zeros->type == weights->type);
    }
    if (!weights->data || weights->type != LANNER_FLOAT32 || !weights->count) return false;
    if (layer->op == &matmul_operator) return weights->rank > 0;
    const int64_t groups = ((const convolution_settings *)layer->settings)->groups;
    return weights->rank >= 3 && groups > 0 && weights->shape[0] % groups == 0;
}

/* Only products whose rows lie contiguous can be paired, as they are scaled first. */
static bool should_balance(const cpu_target *target, const node *layer,
                           const weight_layout *layout) {
    const value *weights = layer->inputs[LAYER_WEIGHTS];
    if (layout->format == BYTE_WEIGHTS || layout->format == BFLOAT_PAIRS) return false;
    if (!target->pairs || layout->groups > 1 || is_depthwise(target, layer)) return false;
    if (layer->op == &convolution_operator && shape_product(weights->shape, 2, weights->rank) > 1)
        return false;
    return layout->depth >= LEAST_PAIRED_DEPTH && layout->depth <= MOST_PAIRED_DEPTH &&
           layout->panels <= MOST_PAIRED_PANELS &&
           (size_t)group_floats(layout) * sizeof(float) <= MOST_PAIRED_BYTES &&
           product_cycles(layout, true) + balancing_cycles(layout) <
               0.93 * product_cycles(layout, false);
}

/* The arrays lie just before the weights, so that they are fetched in the same stream. */
static bool reserve_balance(arena *store, packing *job) {
    const int64_t depth = round_up(job->layout.depth, job->layout.lanes),
                  columns = job->layout.vectors * job->layout.lanes;
    float *room = arena_pages(store, 2 * (size_t)(depth + columns) * sizeof(float));
    if (room)
        job->balance = (balance){room, room + depth, room + 2 * depth, room + 2 * depth + columns};
    return room != NULL;
}

/* Settles the job's format, and gets its memory. */
static bool reserve_weights(arena *store, packing *job, const node *layer) {
    if (job->layout.format == BYTE_WEIGHTS
            ? !reserve_byte_sums(store, job)
            : job->target->halves && !choose_halves(store, job, layer))
        return false;
    if (should_balance(job->target, layer, &job->layout) && !reserve_balance(store, job))
        return false;
    job->packed = arena_pages(store, packed_bytes(&job->layout));
    return job->packed != NULL;
}

lanner_status queue_weights(const cpu_target *target, arena *store, packing_list *list, node *layer,
                            lanner_error *error) {
    if (!(is_layer(layer) || is_quantized_layer(layer)) || !can_prepare(layer)) return LANNER_OK;
    const value *weights = layer->inputs[LAYER_WEIGHTS];
    const packing described = describe_packing(
        target, layer, laid_out(sizeof(float), weights->rank, weights->shape, plain_order(), 0));

    /* Layers that share their weights, as a graph's branches do, share the packed form too. The
     * forms derived from it depend on the stride. */
    char key[200];
    static const convolution_settings no_window;
    const convolution_settings *settings =
        layer->op == &matmul_operator || layer->op == &quantized_matmul_operator ? &no_window
                                                                                 : layer->settings;
    const int length =
        snprintf(key, sizeof key, "%p %p %p %lld %lld %lld %lld", (const void *)weights,
                 (const void *)(described.zeros ? described.zeros : described.scale),
                 (const void *)layer->op, (long long)settings->groups,
                 (long long)settings->window.stride[0], (long long)described.layout.columns,
                 (long long)described.source.strides[described.source.rank - 1]);
    if ((layer->prepared = find_name(&list->by_source, key))) return LANNER_OK;

    packing *job = arena_copy(store, &described, sizeof described);
    packing **jobs = arena_grow(&list->memory, list->jobs, list->count, sizeof(packing *));
    const char *name = arena_text(&list->memory, key, (size_t)length);
    if (!job || !reserve_weights(store, job, layer) || !jobs || !name ||
        !set_name(&list->by_source, &list->memory, name, job))
        return out_of_memory(error);
    job->store = store;
    list->jobs = jobs;
    layer->prepared = jobs[list->count++] = job;
    return LANNER_OK;
}

/* A rectangle of one job whose source is one run of bytes. */
typedef struct {
    packing *job;
    range panels, rows;
} piece;

typedef struct {
    piece *pieces;
    size_t count;
    atomic_bool failed;
} piece_list;

static void pack_piece(void *context, size_t index, int worker) {
    (void)worker;
    piece_list *list = context;
    /* The last layers are usually the largest, and balancing one is a single thread's work. */
    const piece *part = &list->pieces[list->count - 1 - index];
    packing *job = part->job;
    size_t bytes = 0;
    for (int64_t i = part->panels.begin; i < part->panels.end; i++)
        bytes += (size_t)(range_length(panel_columns(&job->layout, i % job->layout.panels)) *
                          range_length(part->rows)) *
                 job->source.element_size;
    const char *first = first_source(job, job->weights->data, part->panels.begin, part->rows.begin);
    const bool is_mapped =
        job->weights->constant == CONSTANT_MAPPED && bytes >= SMALLEST_RELEASED_BYTES;
    if (is_mapped) expect_mapped(first, bytes);
    const weight_format format = job->layout.format;
    if (format == BYTE_WEIGHTS) pack_bytes(job, part->panels);
    else if (format != FLOAT_WEIGHTS && !pack_halves(job, part->panels)) list->failed = true;
    for (int64_t i = part->panels.begin; format == FLOAT_WEIGHTS && i < part->panels.end; i++)
        if (!pack_part(job, job->weights->data, job->packed, i, part->rows))
            job->has_special = true;
    if (is_mapped) release_mapped(first, bytes);
    if (--job->pieces_left > 0) return;
    job->layout.is_finite = !job->has_special;
    if (job->balance.depth_factors && format == FLOAT_WEIGHTS) balance_panels(job, job->packed);
}

static bool add_pieces(arena *memory, piece_list *list, packing *job) {
    const weight_layout *layout = &job->layout;
    const int64_t total = layout->groups * layout->panels,
                  row_bytes = layout->columns * (int64_t)sizeof(float);
    const bool by_rows = job->source.strides[job->source.rank - 2] != 1;
    /* Only floats can be packed, or balanced after packing, a few rows at a time. */
    const bool is_floats = layout->format == FLOAT_WEIGHTS;
    const int64_t depth = job->source.shape[job->source.rank - 2];
    const int64_t panel_step = by_rows || (job->balance.depth_factors && !is_floats)
                                   ? layout->panels
                                   : divide_up(PIECE_BYTES * layout->panels, row_bytes * depth);
    const int64_t row_step = by_rows && is_floats ? divide_up(PIECE_BYTES, row_bytes) : depth;
    for (int64_t panel = 0; panel < total; panel += panel_step) {
        for (int64_t row = 0; row < depth; row += row_step) {
            list->pieces = arena_grow(memory, list->pieces, list->count, sizeof(piece));
            if (!list->pieces) return false;
            job->pieces_left++;
            list->pieces[list->count++] = (piece){
                job, {panel, MIN(panel + panel_step, total)}, {row, MIN(row + row_step, depth)}};
        }
    }
    return true;
}

void balance_panels(packing *job, float *panels) {
    weight_layout *layout = &job->layout;
    int64_t starts[MOST_PAIRED_PANELS + 1];
    for (int64_t i = 0; i <= layout->panels; i++) starts[i] = panel_columns(layout, i).begin;
    const panel_list packed = {panels, layout->depth, layout->columns, layout->panels, starts};
    if (PICK(balance_weights, job->target->isa)(&packed, &job->balance))
        layout->balance = &job->balance;
}

lanner_status pack_queued(const cpu_target *target, packing_list *list, lanner_error *error) {
    piece_list work = {0};
    size_t bytes = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (!add_pieces(&list->memory, &work, list->jobs[i])) return out_of_memory(error);
        bytes += packed_bytes(&list->jobs[i]->layout);
    }
    team_for((int)MIN((size_t)target->threads, bytes / PIECE_BYTES + 1), work.count, pack_piece,
             &work);
    return work.failed ? out_of_memory(error) : LANNER_OK;
}
