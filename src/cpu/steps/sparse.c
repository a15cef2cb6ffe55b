/* Runs a block of a product on the kernels that pass over zeros, if its input has enough of them.
 * That is known only in the run, so each block looks at a few of its rows. */
#include "cpu/steps/product.h"

/* Fewer rows do not repay bringing the weights into the first-level cache. */
#define LEAST_ROWS 6
/* With fewer sums under way, each multiply-add would wait for the last. */
#define LEAST_VECTORS 4
#define SAMPLED_ROWS 3
/* Cycles for one row of a span: for each vector's load, and for each vector's sum and the loop. */
#define LOAD_CYCLES 0.55
#define SUM_CYCLES 2.0
#define LOOP_CYCLES 14.0
/* A lone row gains whenever it leaves out enough to pay for fetching out of order. */
#define MOST_LISTED_DENSITY 0.75
#define LEAST_LISTED_BYTES ((int64_t)8 << 20)

static int64_t span_count(const sparse_plan *plan) { return divide_up(plan->channels, SPAN); }

/* The share of inputs that may be other than zero if passing over the rest is to be quicker. */
static double break_even(const weight_layout *layout, const sparse_plan *plan) {
    const double vectors = (double)layout->vectors,
                 groups = (double)divide_up(layout->vectors, plan->most_vectors),
                 spans = (double)(plan->taps * span_count(plan));
    const double dense = layout->balance
                             ? 1.1 * product_cycles(layout, true) + balancing_cycles(layout)
                             : 1.04 * product_cycles(layout, false);
    const double fixed = spans * (vectors * SUM_CYCLES + groups * LOOP_CYCLES) + 3 * vectors +
                         2 * (double)divide_up(layout->depth, layout->lanes);
    return (dense - fixed) / ((double)layout->depth * (vectors + groups) * LOAD_CYCLES);
}

size_t plan_sparse(const cpu_target *target, int64_t taps, int64_t rows, product_plan *product) {
    const weight_layout *layout = &product->layout;
    if ((layout->format != FLOAT_WEIGHTS && !is_widened(layout)) || !layout->is_finite ||
        layout->groups > 1 || layout->vectors < LEAST_VECTORS || !target->sparse_vectors)
        return 0;
    sparse_plan plan = {.taps = taps,
                        .channels = layout->depth / taps,
                        .most_vectors = target->sparse_vectors,
                        .tile_vectors = target->panel_columns / target->lanes,
                        .mark = PICK(mark_rows, target->isa),
                        .multiply = PICK(multiply_sparse, target->isa)};
    const bool is_listed = rows == 1 && taps == 1 && !is_widened(layout) &&
                           layout->depth <= INT32_MAX &&
                           group_floats(layout) * (int64_t)sizeof(float) >= LEAST_LISTED_BYTES;
    /* An even number of taps would put a span's weights in a few sets of the cache. */
    const bool suits_spans = rows >= LEAST_ROWS && taps % 2 && plan.channels >= SPAN / 2;
    if (is_listed) plan.most_density = MOST_LISTED_DENSITY;
    else if (suits_spans) plan.most_density = break_even(layout, &plan);
    if (plan.most_density < 0.1) return 0;
    rows = MIN(rows, product->block_rows);
    plan.lists = is_listed;
    plan.widened = (size_t)round_up((int64_t)product->scratch_bytes, CACHE_LINE);
    plan.sums =
        plan.widened +
        (product->widen ? (size_t)(SPAN * taps * plan.most_vectors * layout->lanes) * sizeof(float)
                        : 0);
    plan.marks = plan.sums + (size_t)(rows * MOST_SPARSE_VECTORS * layout->lanes) * sizeof(float);
    plan.steps = plan.marks + (size_t)(rows * taps * span_count(&plan)) * sizeof(span_mark);
    product->sparse = plan;
    const size_t end = plan.steps + (is_listed ? (size_t)(layout->depth + 1) * sizeof(int32_t) : 0);
    return (size_t)round_up((int64_t)end, CACHE_LINE) - product->scratch_bytes;
}

/* Some of a set's rows, at one of their taps. */
static input_rows rows_of(const row_set *set, int64_t tap, range part) {
    const float *first = set->input + (set->taps ? set->taps[tap] : 0);
    if (set->starts) return (input_rows){range_length(part), first, 0, set->starts + part.begin};
    return (input_rows){range_length(part), first + part.begin * set->pitch, set->pitch};
}

static bool is_sparse(const sparse_plan *plan, const row_set *set, span_mark *marks) {
    const int64_t samples = MIN(set->count, SAMPLED_ROWS);
    int64_t found = 0;
    for (int64_t i = 0; i < samples; i++) {
        const int64_t row = set->count * (2 * i + 1) / (2 * samples);
        found += plan->mark(&(row_marking){rows_of(set, plan->taps / 2, (range){row, row + 1}),
                                           plan->channels, marks});
        if (i == 0 && found == plan->channels) return false;
    }
    return (double)found < plan->most_density * (double)(samples * plan->channels);
}

/* One set of rows, ready to be multiplied. */
typedef struct {
    row_set rows;
    span_mark *marks; /* [taps][spans][rows] */
    int64_t first;    /* among the block's rows */
} marked_set;

static marked_set mark_set(const product_plan *product, const task *work, row_set set,
                           int64_t first) {
    const sparse_plan *plan = &product->sparse;
    const balance *scaling = product->layout.balance;
    const int64_t spans = span_count(plan), pitch = scaled_pitch(&product->layout);
    span_mark *marks =
        (span_mark *)((char *)work->scratch + plan->marks) + first * plan->taps * spans;
    float *scaled = scaling ? (float *)work->scratch + first * pitch : NULL;
    for (int64_t tap = 0; tap < plan->taps; tap++)
        plan->mark(&(row_marking){rows_of(&set, tap, (range){0, set.count}), plan->channels,
                                  marks + tap * spans * set.count,
                                  scaling ? scaling->depth_factors : NULL, scaled, pitch});
    if (scaling)
        set = (row_set){set.count, scaled, pitch, .first_output = set.first_output,
                        .outputs = set.outputs};
    return (marked_set){set, marks, first};
}

/* The panels that are multiplied together. */
typedef struct {
    panel_group group;
    int64_t numbers[MOST_SPARSE_PANELS]; /* of the group's panels */
    range columns;
    int64_t end; /* the panel after them */
} strip;

/* The first of some nearly equal strips that take these panels. */
static strip first_strip(const product_plan *product, const float *weights, range panels) {
    const weight_layout *layout = &product->layout;
    const sparse_plan *plan = &product->sparse;
    strip result = {.end = panels.begin};
    if (!range_length(panels)) return result;
    const int64_t start = panel_columns(layout, panels.begin).begin,
                  vectors =
                      divide_up(panel_columns(layout, panels.end - 1).end - start, layout->lanes),
                  wanted = vectors / divide_up(vectors, plan->most_vectors);
    for (int64_t taken = 0; taken < wanted; result.end++) {
        const range columns = panel_columns(layout, result.end);
        taken = divide_up(columns.end - start, layout->lanes);
        if (taken > plan->most_vectors || result.end - panels.begin == MOST_SPARSE_PANELS) break;
        result.columns = (range){start, columns.end};
    }
    panel_group *group = &result.group;
    for (int is_wide = 1; is_wide >= 0; is_wide--) {
        for (int64_t panel = panels.begin; panel < result.end; panel++) {
            const range columns = panel_columns(layout, panel);
            if (is_wide != (panel_width(layout, columns) == plan->tile_vectors * layout->lanes))
                continue;
            group->weights[group->wide + group->narrow] =
                weights + stored_words(layout, panel_offset(layout, 0, columns.begin));
            result.numbers[group->wide + group->narrow] = panel;
            group->columns[group->wide + group->narrow] = columns.begin - start;
            ++*(is_wide ? &group->wide : &group->narrow);
        }
    }
    return result;
}

/* The weights that follow those in use: some steps of each panel of a group. */
typedef struct {
    const panel_group *group;
    range steps;
} upcoming_steps;

/* The set's rows take turns at fetching each upcoming panel. */
static void multiply_span(const product_plan *product, const marked_set *set, sparse_product job,
                          int64_t tap, int64_t span, upcoming_steps next) {
    const sparse_plan *plan = &product->sparse;
    const int64_t lanes = product->layout.lanes, count = set->rows.count;
    const int64_t width = round_up(job.output->columns, lanes);
    const int panels = next.group ? next.group->wide + next.group->narrow : 0;
    const span_mark *marks = set->marks + (tap * span_count(plan) + span) * count;
    float *sums = job.sums + set->first * width;
    job.first_step = (product->widen ? 0 : span * SPAN * plan->taps) + tap;
    job.continues = tap || span;
    if (tap + 1 < plan->taps || span + 1 < span_count(plan)) job.output = NULL;
    for (int i = 0; i < MAX(panels, 1); i++) {
        const range part = share_of((range){0, count}, i, MAX(panels, 1));
        job.rows = rows_of(&set->rows, tap, part);
        job.rows.first += span * SPAN;
        job.marks = marks + part.begin;
        job.sums = sums + part.begin * width;
        job.first_output = part.begin;
        if (panels) {
            const int64_t floats = stored_words(
                &product->layout, (plan->tile_vectors - (i >= next.group->wide)) * lanes);
            job.upcoming = (const char *)(next.group->weights[i] + next.steps.begin * floats);
            job.upcoming_bytes = range_length(next.steps) * floats * (int64_t)sizeof(float);
        }
        plan->multiply(&job);
    }
}

static panel_product place_strip(const product_plan *product, const task *work, const row_set *set,
                                 const strip *here) {
    panel_product output = place_output(product, work, set, here->columns.begin);
    output.columns = range_length(here->columns);
    output.fetch_ahead = 0;
    return output;
}

static sparse_product describe_strip(const product_plan *product, const task *work,
                                     const strip *here) {
    const sparse_plan *plan = &product->sparse;
    const balance *scaling = product->layout.balance;
    const uint64_t vector_step = (uint64_t)(plan->taps * product->layout.lanes) * sizeof(float);
    return (sparse_product){.group = &here->group,
                            .wide_step = vector_step * (uint64_t)plan->tile_vectors,
                            .narrow_step = vector_step * (uint64_t)(plan->tile_vectors - 1),
                            .sums = (float *)((char *)work->scratch + plan->sums),
                            .column_factors =
                                scaling ? scaling->column_factors + here->columns.begin : NULL};
}

/* Some steps of a strip of 16-bit weights, as a group of floats in the scratch memory. */
static panel_group widen_steps(const product_plan *product, const task *work, const float *weights,
                               const strip *here, range steps) {
    panel_group widened = here->group;
    float *floats = (float *)((char *)work->scratch + product->sparse.widened);
    for (int i = 0; i < widened.wide + widened.narrow; i++) {
        const half_panel part =
            describe_halves(&product->layout, weights, here->numbers[i], steps, floats);
        product->widen(&part);
        widened.weights[i] = floats;
        floats += part.rows * part.width;
    }
    return widened;
}

static void multiply_strip(const product_plan *product, const task *work, const float *weights,
                           const marked_set *sets, int set_count, const strip *here,
                           const strip *following) {
    const sparse_plan *plan = &product->sparse;
    const weight_layout *layout = &product->layout;
    panel_product outputs[MOST_ROW_SETS];
    for (int i = 0; i < set_count; i++)
        outputs[i] = place_strip(product, work, &sets[i].rows, here);
    sparse_product job = describe_strip(product, work, here);
    const int64_t spans = span_count(plan), span_steps = SPAN * plan->taps;
    for (int64_t span = 0; span < spans; span++) {
        const panel_group in_use =
            !product->widen ? here->group
                            : widen_steps(product, work, weights, here,
                                          (range){span * span_steps,
                                                  MIN((span + 1) * span_steps, layout->depth)});
        job.group = &in_use;
        const int64_t first = (span + 1) % spans * span_steps;
        const range later = {first, MIN(first + span_steps, layout->depth)};
        for (int64_t tap = 0; tap < plan->taps; tap++) {
            const upcoming_steps next = {!following ? NULL
                                         : first    ? &here->group
                                                    : &following->group,
                                         share_of(later, tap, plan->taps)};
            for (int i = 0; i < set_count; i++) {
                job.output = &outputs[i];
                multiply_span(product, &sets[i], job, tap, span, i ? (upcoming_steps){0} : next);
            }
        }
    }
}

/* Lists the steps in an order that the hardware cannot follow, or it would fetch the rest too. */
static int64_t list_steps(const float *input, int64_t depth, uint32_t *steps) {
    int64_t count = 0, period = 1;
    while (period < depth) period *= 2;
    /* This generator gives each number below a power of two once. */
    for (int64_t i = 0, k = 0; i < period; i++, k = (k * 1664525 + 1013904223) & (period - 1)) {
        steps[count] = (uint32_t)k;
        count += (k < depth) & (input[MIN(k, depth - 1)] != 0);
    }
    return count;
}

static void multiply_lone_row(const product_plan *product, const task *work, const float *weights,
                              const row_set *set) {
    const weight_layout *layout = &product->layout;
    const float *input = set->input + row_offset(set->starts, set->pitch, 0);
    uint32_t *steps = (uint32_t *)((char *)work->scratch + product->sparse.steps);
    const int64_t count = list_steps(input, layout->depth, steps);
    for (range left = work->columns; left.begin < left.end;) {
        const strip here = first_strip(product, weights, left);
        const panel_product output = place_strip(product, work, set, &here);
        sparse_product job = describe_strip(product, work, &here);
        job.rows = (input_rows){1, input};
        job.marks = &(span_mark){0};
        job.steps = steps;
        job.step_count = count;
        job.output = &output;
        product->sparse.multiply(&job);
        left.begin = here.end;
    }
}

bool multiply_sparse_block(const product_plan *product, const task *work, const float *weights,
                           const row_set *sets, int set_count, bool fetches) {
    const sparse_plan *plan = &product->sparse;
    const row_set *largest = &sets[set_count > 1 && sets[1].count > sets[0].count];
    if (plan->most_density <= 0 || (!plan->lists && largest->count < LEAST_ROWS) ||
        !is_sparse(plan, largest, (span_mark *)((char *)work->scratch + plan->marks)))
        return false;
    /* The largest comes first, as it does the fetching. */
    marked_set marked[MOST_ROW_SETS] = {mark_set(product, work, *largest, 0)};
    if (plan->lists) {
        multiply_lone_row(product, work, weights, &marked[0].rows);
        return true;
    }
    if (set_count > 1) marked[1] = mark_set(product, work, sets[largest == sets], largest->count);
    strip here = first_strip(product, weights, work->columns);
    while (range_length(here.columns)) {
        const strip following = first_strip(product, weights, (range){here.end, work->columns.end});
        multiply_strip(product, work, weights, marked, set_count, &here,
                       fetches ? &following : NULL);
        here = following;
    }
    return true;
}
