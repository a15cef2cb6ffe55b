/* Products in blocks that suit the caches, on whichever tile suits their weights. */
#include "cpu/steps/product.h"

#include "cpu/steps/bytes.h"

/* Enough rows for each fetch of a panel to serve several tiles. */
#define LEAST_BLOCK_ROWS 96
#define MOST_BLOCK_ROWS 480
#define BLOCK_GRANULE 24 /* a multiple of the usual tiles' heights */
#define MOST_BLOCK_DEPTH 512
/* Far beyond this, a block's scaled rows and a panel no longer fit in cache together. */
#define PAIRED_DEPTH 1024
#define PAIRED_GRANULE 48 /* whole triples and whole vectors */
/* Rows of output: two shallow tiles take about as long as memory does. */
#define FETCH_AHEAD 16
/* With so few rows, a block of widened weights is worth keeping in the first-level cache. */
#define FEW_ROWS 8
#define FEW_ROWS_DEPTH 64
/* And with so few, each row widens them in registers. */
#define LONE_ROWS 4

/* A window's input is narrowed by a step of its own, as each pixel serves many rows. */
static bool narrows_rows(const weight_layout *layout) {
    return layout->format == BFLOAT_PAIRS && layout->taps == 1;
}

static int64_t narrowed_pitch(const weight_layout *layout) {
    return round_up(layout->groups * layout->depth + 16, 32) - 16;
}

static void plan_format(const lowering *lower, int64_t rows, product_plan *plan) {
    const weight_layout *layout = &plan->layout;
    if (layout->format == BFLOAT_PAIRS) plan->multiply = BFLOAT_KERNELS->multiply;
    if (narrows_rows(layout))
        plan->scratch_bytes =
            (size_t)(MIN(plan->block_rows, rows) * narrowed_pitch(layout)) * sizeof(float);
    if (layout->ones) plan->scratch_bytes = 2 * MOST_BLOCK_ROWS * sizeof(int32_t);
    if (!is_widened(layout)) return;
    plan->multiply_half_row = PICK(multiply_half_row, lower->target->isa);
    plan->widen = PICK(widen_panel, lower->target->isa);
    plan->block_depth =
        round_up(rows > FEW_ROWS ? plan->block_depth : FEW_ROWS_DEPTH, 2 * layout->taps);
    plan->weight_scratch = (size_t)round_up((int64_t)plan->scratch_bytes, CACHE_LINE);
    plan->scratch_bytes =
        plan->weight_scratch + (size_t)((layout->balance ? layout->depth : plan->block_depth) *
                                        lower->target->panel_columns) *
                                   sizeof(float);
}

product_plan plan_product(const lowering *lower, const layer_views *views) {
    const weight_layout *layout = &views->layout;
    const instruction_set isa = lower->target->isa;
    const int64_t cache_floats = (int64_t)(lower->target->cache_bytes / sizeof(float));
    product_plan plan = {*layout,
                         plan_output(lower, views, true),
                         PICK(multiply_panel, isa),
                         PICK(multiply_paired, isa),
                         PICK(balance_rows, isa),
                         .bytes = views->bytes};

    plan.streams = layout->groups * group_floats(layout) > cache_floats / 4;

    const int64_t parts =
        layout->depth > 3 * PAIRED_DEPTH / 2 ? divide_up(layout->depth, PAIRED_DEPTH) : 1;
    plan.paired_depth = round_up(divide_up(layout->depth, parts), PAIRED_GRANULE);
    /* A block's input stays in cache, and so does its output where the weights leave room. */
    const int64_t row_floats =
        (layout->balance ? MIN(plan.paired_depth, layout->depth) : layout->depth) +
        (plan.streams ? 0 : layout->groups * layout->columns);
    plan.block_rows = clamp(cache_floats / 4 / row_floats, LEAST_BLOCK_ROWS, MOST_BLOCK_ROWS);
    plan.block_rows = round_up(plan.block_rows, BLOCK_GRANULE);
    plan.block_depth = divide_up(layout->depth, divide_up(layout->depth, MOST_BLOCK_DEPTH));
    if (layout->balance)
        plan.scratch_bytes = (size_t)MIN(plan.block_rows, views->output.shape[0]) *
                             ((size_t)scaled_pitch(layout) * sizeof(float) + sizeof(row_balance));
    plan_format(lower, views->output.shape[0], &plan);
    return plan;
}

void plan_neighbours(lowering *lower, const layer_views *views, int64_t taps, int64_t rows,
                     product_plan *plan) {
    plan->scratch_bytes += plan_sparse(lower->target, taps, rows, plan);
    if (rows >= FEW_ROWS) plan_folded(lower, views, taps, plan);
}

void set_product_costs(const lowering *lower, const product_plan *plan, step *added) {
    const weight_layout *layout = &plan->layout;
    added->columns = layout->groups * layout->panels;
    added->cell_cost = (product_cycles(layout, layout->balance) +
                        output_cost(lower, &plan->output, layout->columns)) /
                       (double)layout->panels;
    if (plan->bytes)
        added->cell_cost =
            plan->bytes->vector_cycles * (double)layout->vectors / (double)layout->panels;
    if (layout->format == BFLOAT_PAIRS) added->report.kernel = "bf16 product";
    added->column_cost = 40;
    if (plan->widen)
        added->column_cost += (double)(layout->vectors * layout->depth) / (double)layout->panels;
    added->operands[STEP_RESIDUAL].may_be_overwritten =
        plan->output.kernel_adds &&
        added->operands[STEP_RESIDUAL].width == added->operands[STEP_OUTPUT].width;
    if (narrows_rows(layout)) added->row_cost += vector_cost(lower, narrowed_pitch(layout), 2);
    added->row_cost += layout->balance ? balancing_cycles(layout) : 0;
    added->scratch_bytes += plan->scratch_bytes;
}

int64_t block_end(const product_plan *plan, range rows) {
    const int64_t length = range_length(rows);
    if (length <= plan->block_rows) return rows.end;
    /* The last two blocks share what is left, so that neither is a sliver. */
    return rows.begin + (length < 2 * plan->block_rows
                             ? MIN(round_up(length / 2, BLOCK_GRANULE), length)
                             : plan->block_rows);
}

panel_product place_output(const product_plan *plan, const task *work, const row_set *set,
                           int64_t column) {
    const layer_output *output = &plan->output;
    const int64_t first = set->outputs ? 0 : set->first_output,
                  last = set->outputs && set->count ? set->outputs[set->count - 1]
                                                    : first + set->count - 1;
    panel_product part = {
        .rows = set->count,
        .output = (float *)work->data[STEP_OUTPUT] + (first * output->pitch + column),
        .output_pitch = output->pitch,
        .output_rows = set->outputs,
        .bias = work->data[STEP_BIAS] ? (const float *)work->data[STEP_BIAS] + column : NULL,
        .addend_pitch = output->residual_pitch,
        .clip = output->clip,
        .fetches_output = true,
        /* The rows past a lane's last are another core's, which would have to take them back. */
        .fetch_ahead = last + FETCH_AHEAD <= work->last_row ? FETCH_AHEAD : 0};
    if (output->kernel_adds)
        part.addend =
            (const float *)work->data[STEP_RESIDUAL] + (first * output->residual_pitch + column);
    return part;
}

void place_input(panel_product *part, const row_set *set, int64_t group, int64_t first) {
    part->input = set->input + (group * set->group_step + (set->taps ? 0 : first));
    part->input_pitch = set->pitch;
    part->input_rows = set->starts;
    part->taps = set->taps ? set->taps + first : NULL;
}

/* Some rows of a panel as the tile takes them, and what follows them in memory: that is needed
 * next, even past the layer's end. */
typedef struct {
    const float *weights, *upcoming;
    int64_t upcoming_bytes;
} panel_rows;

static panel_rows find_rows(const weight_layout *layout, const float *weights, int64_t panel,
                            range rows) {
    const int64_t group = panel / layout->panels;
    const range columns = panel_columns(layout, panel - group * layout->panels);
    const int64_t width = panel_width(layout, columns),
                  words = stored_words(layout, range_length(rows) * width);
    const float *first = weights + stored_words(layout, panel_offset(layout, group, columns.begin) +
                                                            rows.begin * width);
    return (panel_rows){first, first + words, words * (int64_t)sizeof(float)};
}

static panel_rows take_rows(const product_plan *plan, const task *work, const float *weights,
                            int64_t panel, range rows) {
    const weight_layout *layout = &plan->layout;
    panel_rows taken = find_rows(layout, weights, panel, rows);
    if (!plan->widen) return taken;
    const half_panel part = describe_halves(
        layout, weights, panel, rows, (float *)((char *)work->scratch + plan->weight_scratch));
    plan->widen(&part);
    taken.weights = part.floats;
    return taken;
}

/* A panel that has no weights to fetch takes its share of the input that follows the set's. */
static void give_rows(panel_product *part, panel_rows taken, bool fetches, const task *work,
                      int64_t panel, const row_set *set) {
    part->weights = taken.weights;
    part->upcoming = taken.upcoming;
    part->upcoming_bytes = taken.upcoming_bytes;
    if (fetches) return;
    const range share = share_of((range){0, set->upcoming_floats}, panel - work->columns.begin,
                                 range_length(work->columns));
    if (set->upcoming) part->upcoming = set->upcoming + share.begin;
    part->upcoming_bytes = range_length(share) * (int64_t)sizeof(float);
}

static void multiply_plain(const product_plan *plan, const task *work, const float *weights,
                           const row_set *sets, int set_count, bool fetches) {
    const weight_layout *layout = &plan->layout;
    for (int64_t panel = work->columns.begin; panel < work->columns.end; panel++) {
        const int64_t group = panel / layout->panels;
        const range columns = panel_columns(layout, panel - group * layout->panels);
        if (multiply_folded_panel(plan, work, group, columns, sets, set_count)) continue;
        for (int64_t k = 0; k < layout->depth; k += plan->block_depth) {
            const panel_rows taken = take_rows(
                plan, work, weights, panel, (range){k, MIN(k + plan->block_depth, layout->depth)});
            bool is_first = true;
            for (const row_set *set = sets; set < sets + set_count; set++) {
                if (!set->count) continue;
                panel_product part =
                    place_output(plan, work, set, group * layout->columns + columns.begin);
                part.depth = MIN(plan->block_depth, layout->depth - k);
                part.columns = range_length(columns);
                place_input(&part, set, group, k);
                part.clip.applies &= k + part.depth == layout->depth;
                if (k > 0) continue_output(&part);
                give_rows(&part, taken, fetches && is_first, work, panel, set);
                plan->multiply(&part);
                is_first = false;
            }
        }
    }
}

/* Where the depth is taken in parts, all the panels take one before any takes the next. */
static void aim_at_next_part(const product_plan *plan, const task *work, const float *weights,
                             int64_t panel, range steps, panel_rows *taken) {
    const bool wraps = panel + 1 == work->columns.end;
    const int64_t first = wraps ? steps.end : steps.begin;
    const panel_rows next =
        find_rows(&plan->layout, weights, wraps ? work->columns.begin : panel + 1,
                  (range){first, MIN(first + plan->paired_depth, plan->layout.depth)});
    taken->upcoming = next.weights;
    taken->upcoming_bytes = next.upcoming_bytes;
}

/* The set's rows are contiguous, whatever its taps say. */
static void multiply_in_pairs(const product_plan *plan, const task *work, const float *weights,
                              const row_set *set, bool fetches) {
    const weight_layout *layout = &plan->layout;
    const int64_t pitch = scaled_pitch(layout);
    float *scaled = work->scratch;
    row_balance *rows = (row_balance *)(scaled + set->count * pitch);
    const bool pairs =
        plan->balance_rows(&(row_balancing){set->count, layout->depth, set->input, set->pitch,
                                            set->starts, layout->balance, scaled, pitch, rows});
    for (int64_t k = 0; k < layout->depth; k += plan->paired_depth) {
        const range steps = {k, MIN(k + plan->paired_depth, layout->depth)};
        /* The first part takes off the sums for the whole depth. */
        for (int64_t i = 0; k > 0 && i < set->count; i++) rows[i].sum = 0;
        for (int64_t panel = work->columns.begin; panel < work->columns.end; panel++) {
            const range columns = panel_columns(layout, panel);
            paired_product job = {
                place_output(plan, work, set, columns.begin), rows,
                layout->balance->column_factors + columns.begin,
                pairs && k == 0 ? layout->balance->column_sums + columns.begin : NULL, pairs};
            job.product.depth = range_length(steps);
            job.product.columns = range_length(columns);
            job.product.input = scaled + k;
            job.product.input_pitch = pitch;
            job.product.clip.applies &= steps.end == layout->depth;
            if (k > 0) continue_output(&job.product);
            panel_rows taken = take_rows(plan, work, weights, panel, steps);
            if (plan->paired_depth < layout->depth)
                aim_at_next_part(plan, work, weights, panel, steps, &taken);
            give_rows(&job.product, taken, fetches, work, panel, set);
            plan->multiply_paired(&job);
        }
    }
}

/* Each set's rows are contiguous, whatever its taps say. */
static void multiply_narrowed(const product_plan *plan, const task *work, const float *weights,
                              row_set set, bool fetches) {
    const weight_layout *layout = &plan->layout;
    const int64_t pitch = narrowed_pitch(layout);
    BFLOAT_KERNELS->narrow_rows(&(row_narrowing){set.count, layout->groups * layout->depth,
                                                 set.input, set.pitch, set.starts, work->scratch,
                                                 pitch});
    set = (row_set){set.count,
                    work->scratch,
                    pitch,
                    layout->depth,
                    .first_output = set.first_output,
                    .outputs = set.outputs};
    multiply_plain(plan, work, weights, &set, 1, fetches);
}

/* The sums of one row reach the output as the weights of a product with 1. */
static void multiply_lone_row(const product_plan *plan, const task *work, const float *weights,
                              const row_set *set, const row_balance *scaling, int64_t panel) {
    static const float one[CACHE_LINE / sizeof(float)] = {1};
    const weight_layout *layout = &plan->layout;
    const int64_t group = panel / layout->panels;
    const range columns = panel_columns(layout, panel % layout->panels);
    const half_panel part =
        describe_halves(layout, weights, panel, (range){0, layout->depth},
                        (float *)((char *)work->scratch + plan->weight_scratch));
    plan->multiply_half_row(&part, set->input + group * set->group_step);
    paired_product job = {place_output(plan, work, set, group * layout->columns + columns.begin),
                          scaling};
    job.product.depth = 1;
    job.product.columns = range_length(columns);
    job.product.input = one;
    job.product.weights = part.floats;
    if (!layout->balance) {
        plan->multiply(&job.product);
        return;
    }
    job.column_factors = layout->balance->column_factors + columns.begin;
    plan->multiply_paired(&job);
}

/* The set's rows are contiguous, whatever its taps say. */
static void multiply_lone_rows(const product_plan *plan, const task *work, const float *weights,
                               row_set set) {
    const weight_layout *layout = &plan->layout;
    row_balance scalings[LONE_ROWS];
    if (layout->balance) {
        plan->balance_rows(&(row_balancing){set.count, layout->depth, set.input, set.pitch,
                                            set.starts, layout->balance, work->scratch,
                                            scaled_pitch(layout), scalings});
        set.input = work->scratch;
        set.pitch = scaled_pitch(layout);
        set.starts = NULL;
    }
    for (int64_t panel = work->columns.begin; panel < work->columns.end; panel++) {
        for (int64_t i = 0; i < set.count; i++) {
            const row_set lone = {
                1, set.input + row_offset(set.starts, set.pitch, i), .group_step = set.group_step,
                .first_output = set.outputs ? set.outputs[i] : set.first_output + i};
            scalings[i].sum = 0; /* nothing is paired */
            multiply_lone_row(plan, work, weights, &lone, &scalings[i], panel);
        }
    }
}

range columns_of(const weight_layout *layout, range panels) {
    const int64_t last = panels.end - 1;
    return (range){panels.begin / layout->panels * layout->columns +
                       panel_columns(layout, panels.begin % layout->panels).begin,
                   last / layout->panels * layout->columns +
                       panel_columns(layout, last % layout->panels).end};
}

static void multiply_dense_block(const product_plan *plan, const task *work, const float *weights,
                                 range rows, const row_set *sets, int set_count, bool fetches) {
    const bool narrows = narrows_rows(&plan->layout),
               are_lone = plan->widen && plan->layout.taps == 1 && range_length(rows) <= LONE_ROWS,
               takes_sets_apart = narrows || are_lone || plan->layout.balance;
    if (plan->bytes) multiply_byte_block(plan, work, sets, set_count, fetches);
    else if (!takes_sets_apart) multiply_plain(plan, work, weights, sets, set_count, fetches);
    for (const row_set *set = sets; takes_sets_apart && set < sets + set_count; set++) {
        if (!set->count) continue;
        if (narrows) multiply_narrowed(plan, work, weights, *set, fetches);
        else if (are_lone) multiply_lone_rows(plan, work, weights, *set);
        else multiply_in_pairs(plan, work, weights, set, fetches);
    }
}

void multiply_block(const product_plan *plan, const task *work, const float *weights, range rows,
                    const row_set *sets, int set_count) {
    const bool fetches = plan->streams || (rows.begin == work->rows.begin &&
                                           sets->upcoming_floats <= group_floats(&plan->layout));
    if (!multiply_sparse_block(plan, work, weights, sets, set_count, fetches))
        multiply_dense_block(plan, work, weights, rows, sets, set_count, fetches);
    finish_rows(&plan->output, work, rows, columns_of(&plan->layout, work->columns));
}
