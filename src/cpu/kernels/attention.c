/* Attention with one query in each lane. Scores and results are kept transposed, so that keys and
 * values are read where they lie, and the softmax needs no sums across lanes. */
#include "cpu/kernels/attention.h"

#include "cpu/kernels/copy.h"
#include "cpu/kernels/tile.h"

#define PANEL_COLUMNS (TILE_VECTORS * VF32_LANES)
#define KEY_BLOCK (ATTENTION_KEY_BLOCK / TILE_ROWS * TILE_ROWS)

/* A panel of queries on its way through the keys. Each array has rows of `width` floats. */
typedef struct {
    const attention_head *head;
    int64_t first, count, width;
    float *queries, *scores, *sums;
    /* For each query, its largest score so far, and the total of its weights relative to that. */
    vf32 largest[TILE_VECTORS], total[TILE_VECTORS];
} query_panel;

static void start_from_mask(const query_panel *panel, int64_t key, int64_t keys) {
    const attention_head *head = panel->head;
    const float *mask = head->mask + panel->first * head->mask_pitch + key;
    if (head->mask_pitch) {
        KERNEL(pack_panel)
        (&(panel_packing){panel->scores, mask, keys, panel->count, 1, head->mask_pitch});
        return;
    }
    for (int64_t k = 0; k < keys; k++)
        for (int64_t j = 0; j < panel->width; j += VF32_LANES)
            vf32_store(panel->scores + k * panel->width + j, vf32_splat(mask[k]));
}

static bool is_unmasked(const attention_head *head, int64_t key, int64_t keys) {
    if (!head->mask || head->mask_pitch) return !head->mask;
    vi32 any = {0};
    for (int64_t k = 0; k < keys; k += VF32_LANES)
        any |= vf32_load_partial(head->mask + key + k, lanes_at(k, keys)) != 0;
    return !vi32_bits(any);
}

/* Gives each score its mask to start from. False if there is none. */
static bool mask_scores(const query_panel *panel, int64_t key, int64_t keys) {
    const attention_head *head = panel->head;
    const int64_t last_seen = head->first_query + panel->first + head->settings->causal_offset;
    const bool hides = head->settings->causal && last_seen + 1 < key + keys;
    const bool masked = !is_unmasked(head, key, keys);
    if (masked) start_from_mask(panel, key, keys);
    if (!hides) return masked;
    for (int64_t k = 0; k < keys; k++)
        for (int64_t j = 0; j < panel->width; j += VF32_LANES) {
            float *scores = panel->scores + k * panel->width + j;
            const int32_t first_seeing = (int32_t)clamp(key + k - last_seen - j, 0, VF32_LANES);
            vf32_store(scores,
                       vf32_select(vi32_lane_numbers() < first_seeing, vf32_splat(-INFINITY),
                                   masked ? vf32_load(scores) : (vf32){0}));
        }
    return true;
}

/* Multiplies floats at input[row * row_step + k * depth_step] by rows of a panel. A last tile that
 * is short repeats its last row. */
INLINE void multiply_tile(tile_sums sums, const float *input, int64_t rows, int64_t row_step,
                          int64_t depth, int64_t depth_step, const float *panel, int vectors) {
    const float *inputs[TILE_ROWS];
    UNROLL
    for (int i = 0; i < TILE_ROWS; i++) inputs[i] = input + MIN(i, rows - 1) * row_step;
    UNROLL
    for (int i = 0; i < TILE_ROWS * vectors; i++) sums[i / vectors][i % vectors] = (vf32){0};
    int64_t at = 0;
    for (const float *end = panel + depth * vectors * VF32_LANES; panel < end;
         panel += vectors * VF32_LANES, at += depth_step)
        accumulate(sums, inputs, at, panel, TILE_ROWS, vectors);
}

static void fetch_rows(const float *rows, int64_t pitch, int64_t first, int64_t end,
                       int64_t depth) {
    for (int64_t row = first; row < end; row++)
        for (int64_t i = 0; i < depth; i += CACHE_LINE / (int64_t)sizeof(float))
            __builtin_prefetch(rows + row * pitch + i, 0, 2);
}

/* Raises `largest` to the block's largest scores. */
INLINE void score_keys(const query_panel *panel, int64_t key, int64_t keys, vf32 *largest,
                       int vectors) {
    const attention_head *head = panel->head;
    const bool masked = mask_scores(panel, key, keys);
    const bool fetches = head->next_keys && panel->first + panel->count == head->query_count;
    const int64_t width = vectors * VF32_LANES;
    for (int64_t k = keys; masked && k % TILE_ROWS; k++)
        memcpy(panel->scores + k * width, panel->scores + (keys - 1) * width,
               width * sizeof(float));
    for (int64_t k = 0; k < keys; k += TILE_ROWS) {
        float *scores = panel->scores + k * width;
        if (fetches) {
            const int64_t end = key + MIN(k + TILE_ROWS, keys);
            fetch_rows(head->next_keys, head->key_pitch, key + k, end, head->depth);
            fetch_rows(head->next_values, head->value_pitch, key + k, end, head->value_depth);
        }
        tile_sums sums;
        multiply_tile(sums, head->keys + (key + k) * head->key_pitch, keys - k, head->key_pitch,
                      head->depth, 1, panel->queries, vectors);
        if (masked) {
            const float hiding = highest_hiding_mask(head->settings);
            UNROLL
            for (int i = 0; i < TILE_ROWS * vectors; i++) {
                const vf32 mask = vf32_load(scores + i * VF32_LANES);
                vf32 *sum = &sums[i / vectors][i % vectors];
                *sum = vf32_select(mask <= hiding, mask, *sum + mask);
            }
        }
        UNROLL
        for (int i = 0; i < TILE_ROWS * vectors; i++) {
            vf32_store(scores + i * VF32_LANES, sums[i / vectors][i % vectors]);
            largest[i % vectors] = vf32_max(largest[i % vectors], sums[i / vectors][i % vectors]);
        }
    }
}

/* For x up to 0. Its error grows with -x, but only as fast as the rounding of x itself. */
INLINE vf32 quick_exp(vf32 x) {
    /* A minimax fit of 2^r within a half of zero. */
    static const float fit[] = {1.32647352e-3f, 9.67151753e-3f, 5.55073377e-2f,
                                0.24022242f,    0.693146978f,   1};
    const vf32 power = vf32_max(vf32_splat(-200), x * (float)M_LOG2E), n = vf32_round(power);
    return vf32_scale(polynomial(power - n, fit, 6), n);
}

/* Turns scores into weights, and gives the factor for what was summed before. */
INLINE void weigh_scores(query_panel *panel, int64_t keys, const vf32 *largest, vf32 *decay,
                         int vectors) {
    vf32 shift[TILE_VECTORS], total[TILE_VECTORS] = {0};
    UNROLL
    for (int j = 0; j < vectors; j++)
        shift[j] = vf32_select(largest[j] == -INFINITY, (vf32){0}, largest[j]);
    for (float *scores = panel->scores; keys > 0; keys--) {
        UNROLL
        for (int j = 0; j < vectors; j++, scores += VF32_LANES) {
            const vf32 weight = quick_exp(vf32_load(scores) - shift[j]);
            vf32_store(scores, weight);
            total[j] += weight;
        }
    }
    UNROLL
    for (int j = 0; j < vectors; j++) {
        decay[j] = quick_exp(panel->largest[j] - shift[j]);
        panel->total[j] = vf32_fma(panel->total[j], decay[j], total[j]);
        panel->largest[j] = largest[j];
    }
}

INLINE void add_values(const query_panel *panel, int64_t key, int64_t keys, const vf32 *decay,
                       int vectors) {
    const attention_head *head = panel->head;
    for (int64_t row = 0; row < head->value_depth; row += TILE_ROWS) {
        const float *values = head->values + key * head->value_pitch + row;
        const int64_t rows = head->value_depth - row;
        float *before = panel->sums + row * vectors * VF32_LANES;
        tile_sums sums;
        if (rows >= TILE_ROWS)
            multiply_tile(sums, values, TILE_ROWS, 1, keys, head->value_pitch, panel->scores,
                          vectors);
        else multiply_tile(sums, values, rows, 1, keys, head->value_pitch, panel->scores, vectors);
        UNROLL
        for (int i = 0; i < TILE_ROWS * vectors; i++, before += VF32_LANES)
            vf32_store(before, vf32_fma(vf32_load(before), decay[i % vectors],
                                        sums[i / vectors][i % vectors]));
    }
}

INLINE void attend_block(query_panel *panel, int64_t key, int64_t keys, int vectors) {
    vf32 largest[TILE_VECTORS], decay[TILE_VECTORS];
    UNROLL
    for (int j = 0; j < vectors; j++) largest[j] = panel->largest[j];
    score_keys(panel, key, keys, largest, vectors);
    weigh_scores(panel, keys, largest, decay, vectors);
    add_values(panel, key, keys, decay, vectors);
}

static void attend_1(query_panel *panel, int64_t key, int64_t keys) {
    attend_block(panel, key, keys, 1);
}
static void attend_2(query_panel *panel, int64_t key, int64_t keys) {
    attend_block(panel, key, keys, 2);
}
static void attend_3(query_panel *panel, int64_t key, int64_t keys) {
    attend_block(panel, key, keys, TILE_VECTORS);
}
static void (*const attend_widths[])(query_panel *, int64_t, int64_t) = {attend_1, attend_2,
                                                                         attend_3};

static void write_results(const query_panel *panel) {
    const attention_head *head = panel->head;
    for (int64_t v = 0; v * VF32_LANES < panel->width; v++) {
        const vf32 factor = 1 / panel->total[v];
        const vi32 kept = head->settings->clears_nan ? panel->total[v] > 0 : vi32_splat(-1);
        for (int64_t i = 0; i < head->value_depth; i++) {
            float *sum = panel->sums + i * panel->width + v * VF32_LANES;
            vi32_store(sum, (vi32)(vf32_load(sum) * factor) & kept);
        }
    }
    const copy_box box = {head->output + panel->first * head->output_pitch,
                          panel->sums,
                          sizeof(float),
                          {1, panel->count, head->value_depth},
                          {0, head->output_pitch, 1},
                          {0, 1, panel->width}};
    KERNEL(copy_strided)(&box);
}

static void attend_panel(query_panel *panel, const float *scales) {
    const attention_head *head = panel->head;
    const panel_packing packing = {panel->queries,
                                   head->queries + panel->first * head->query_pitch,
                                   head->depth,
                                   panel->count,
                                   1,
                                   head->query_pitch,
                                   scales};
    KERNEL(pack_panel)(&packing);
    for (int v = 0; v < TILE_VECTORS; v++) panel->largest[v] = vf32_splat(-INFINITY);
    const int64_t last = head->first_query + panel->first + panel->count - 1;
    const int64_t seen = MAX(visible_keys(head->settings, last, head->key_count), 1);
    memset(panel->sums, 0,
           (size_t)(round_up(head->value_depth, TILE_ROWS) * panel->width) * sizeof(float));
    for (int64_t key = 0; key < seen; key += KEY_BLOCK)
        attend_widths[panel->width / VF32_LANES - 1](panel, key, MIN(seen - key, KEY_BLOCK));
    write_results(panel);
}

/* ---- A few queries, as in decoding, go one at a time with the depth in the lanes. ---- */

#define VALUE_VECTORS 4

/* Pads the scores to whole vectors, and returns the largest. */
static float score_for_query(const attention_head *head, int64_t query, int64_t key, int64_t keys,
                             float *scores) {
    const float *x = head->queries + query * head->query_pitch;
    const float *mask = head->mask ? head->mask + query * head->mask_pitch + key : NULL;
    const int64_t depth = head->depth, whole = depth / VF32_LANES * VF32_LANES;
    for (int64_t k = 0; k < keys; k++) {
        const float *row = head->keys + (key + k) * head->key_pitch;
        vf32 sum = vf32_load_partial(x + whole, (size_t)(depth - whole)) *
                   vf32_load_partial(row + whole, (size_t)(depth - whole));
        for (int64_t i = 0; i < whole; i += VF32_LANES)
            sum = vf32_fma(vf32_load(x + i), vf32_load(row + i), sum);
        scores[k] = vf32_sum_of_lanes(sum) * head->settings->scale;
        if (mask) scores[k] = (float)masked_score(head->settings, scores[k], mask[k]);
    }
    vf32 largest = vf32_splat(-INFINITY);
    vf32_store(scores + keys, largest);
    for (int64_t k = 0; k < keys; k += VF32_LANES)
        largest = vf32_max(largest, vf32_load(scores + k));
    return vf32_max_of_lanes(largest);
}

static void add_for_query(const attention_head *head, int64_t key, int64_t keys,
                          const float *weights, float decay, float *output) {
    for (int64_t first = 0; first < head->value_depth; first += VALUE_VECTORS * VF32_LANES) {
        const float *values = head->values + key * head->value_pitch;
        int64_t at[VALUE_VECTORS];
        size_t lanes[VALUE_VECTORS];
        vf32 sums[VALUE_VECTORS];
        UNROLL
        for (int j = 0; j < VALUE_VECTORS; j++) {
            at[j] = MIN(first + j * VF32_LANES, head->value_depth);
            lanes[j] = lanes_at(at[j], head->value_depth);
            sums[j] = vf32_load_partial(output + at[j], lanes[j]) * decay;
        }
        for (int64_t k = 0; k < keys; k++) {
            const float *row = values + k * head->value_pitch;
            UNROLL
            for (int j = 0; j < VALUE_VECTORS; j++)
                sums[j] = vf32_fma(vf32_splat(weights[k]), vf32_load_partial(row + at[j], lanes[j]),
                                   sums[j]);
        }
        UNROLL
        for (int j = 0; j < VALUE_VECTORS; j++)
            vf32_store_partial(output + at[j], sums[j], lanes[j]);
    }
}

static void attend_query(const attention_head *head, int64_t query) {
    float *output = head->output + query * head->output_pitch, scores[KEY_BLOCK + VF32_LANES];
    const size_t bytes = (size_t)head->value_depth * sizeof(float);
    const int64_t seen = visible_keys(head->settings, head->first_query + query, head->key_count);
    float largest = -INFINITY, total = 0;
    memset(output, 0, bytes);
    for (int64_t key = 0; key < seen; key += KEY_BLOCK) {
        const int64_t keys = MIN(seen - key, KEY_BLOCK);
        const float before = largest;
        largest = fmaxf(largest, score_for_query(head, query, key, keys, scores));
        const float shift = largest == -INFINITY ? 0 : largest;
        const float decay = quick_exp(vf32_splat(before - shift))[0];
        vf32 sum = {0};
        for (int64_t k = 0; k < keys; k += VF32_LANES) {
            const vf32 weights = quick_exp(vf32_load(scores + k) - shift);
            vf32_store(scores + k, weights);
            sum += weights;
        }
        total = total * decay + vf32_sum_of_lanes(sum);
        add_for_query(head, key, keys, scores, decay, output);
    }
    if (head->settings->clears_nan && !(total > 0)) memset(output, 0, bytes);
    else add_for_query(head, 0, 0, scores, 1 / total, output);
}

void KERNEL(attend_head)(const attention_head *head) {
    if (has_few_queries(head->query_count, VF32_LANES)) {
        for (int64_t query = 0; query < head->query_count; query++) attend_query(head, query);
        return;
    }
    float scales[PANEL_COLUMNS];
    for (int i = 0; i < PANEL_COLUMNS; i++) scales[i] = head->settings->scale;
    for (int64_t first = 0; first < head->query_count;) {
        /* Panels of nearly one width, as a narrow last one would wait on its loads. */
        const int64_t left = head->query_count - first, vectors = divide_up(left, VF32_LANES);
        const int64_t width = divide_up(vectors, divide_up(vectors, TILE_VECTORS)) * VF32_LANES;
        query_panel panel = {head, first, MIN(width, left), width, head->scratch};
        panel.scores = panel.queries + head->depth * width;
        panel.sums = panel.scores + ATTENTION_KEY_BLOCK * width;
        attend_panel(&panel, scales);
        first += width;
    }
}
