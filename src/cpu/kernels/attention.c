/* Attention with one query in each lane. Scores and results are kept transposed, so that keys and
 * values are read where they lie, and the softmax needs no sums across lanes. */
#include "cpu/kernels/attention.h"

#include "cpu/kernels/copy.h"
#include "cpu/kernels/math.h"
#include "cpu/kernels/product.h"

#define PANEL_COLUMNS (TILE_VECTORS * VF32_LANES)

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

static void hide_later_keys(const query_panel *panel, int64_t key, int64_t keys) {
    const attention_head *head = panel->head;
    const int64_t last_seen = head->first_query + panel->first + head->settings->causal_offset;
    for (int64_t k = MAX(last_seen + 1 - key, 0); k < keys; k++)
        for (int64_t j = 0; j < MIN(key + k - last_seen, panel->count); j++)
            panel->scores[k * panel->width + j] = -INFINITY;
}

static void score_keys(const query_panel *panel, int64_t key, int64_t keys) {
    const attention_head *head = panel->head;
    const bool masked = !is_unmasked(head, key, keys);
    if (masked) start_from_mask(panel, key, keys);
    const panel_product product = {.rows = keys,
                                   .depth = head->depth,
                                   .columns = panel->width,
                                   .input = head->keys + key * head->key_pitch,
                                   .input_pitch = head->key_pitch,
                                   .weights = panel->queries,
                                   .output = panel->scores,
                                   .output_pitch = panel->width,
                                   .addend = masked ? panel->scores : NULL,
                                   .addend_pitch = panel->width};
    KERNEL(multiply_panel)(&product);
    if (head->settings->causal) hide_later_keys(panel, key, keys);
}

INLINE vf32 largest_score(const float *scores, int64_t width, int64_t keys, vf32 so_far) {
    vf32 even = so_far, odd = vf32_load(scores + (keys - 1) * width);
    for (int64_t k = 0; k + 1 < keys; k += 2) {
        even = vf32_max(even, vf32_load(scores + k * width));
        odd = vf32_max(odd, vf32_load(scores + (k + 1) * width));
    }
    return vf32_max(even, odd);
}

/* Turns scores into weights, and rescales what was summed under a smaller largest score. */
static void weigh_scores(query_panel *panel, int64_t keys, bool has_sums) {
    const int64_t width = panel->width;
    for (int64_t v = 0; v * VF32_LANES < width; v++) {
        float *scores = panel->scores + v * VF32_LANES, *sums = panel->sums + v * VF32_LANES;
        const vf32 largest = largest_score(scores, width, keys, panel->largest[v]);
        const vf32 shift = vf32_select(largest == -INFINITY, (vf32){0}, largest);
        const vf32 decay = vf32_exp(panel->largest[v] - shift);
        vf32 total = {0};
        for (int64_t k = 0; k < keys; k++) {
            const vf32 weight = vf32_exp(vf32_load(scores + k * width) - shift);
            vf32_store(scores + k * width, weight);
            total += weight;
        }
        panel->total[v] = vf32_fma(panel->total[v], decay, total);
        panel->largest[v] = largest;
        if (!has_sums || !vi32_bits(decay != 1)) continue;
        for (int64_t i = 0; i < panel->head->value_depth; i++)
            vf32_store(sums + i * width, vf32_load(sums + i * width) * decay);
    }
}

static void add_values(const query_panel *panel, int64_t key, int64_t keys, const int64_t *taps) {
    const attention_head *head = panel->head;
    const panel_product product = {.rows = head->value_depth,
                                   .depth = keys,
                                   .columns = panel->width,
                                   .input = head->values + key * head->value_pitch,
                                   .input_pitch = 1,
                                   .taps = taps,
                                   .weights = panel->scores,
                                   .output = panel->sums,
                                   .output_pitch = panel->width,
                                   .addend = key ? panel->sums : NULL,
                                   .addend_pitch = panel->width};
    KERNEL(multiply_panel)(&product);
}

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

static void attend_panel(query_panel *panel, const float *scales, const int64_t *taps) {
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
    for (int64_t key = 0; key < seen; key += ATTENTION_KEY_BLOCK) {
        const int64_t keys = MIN(seen - key, ATTENTION_KEY_BLOCK);
        score_keys(panel, key, keys);
        weigh_scores(panel, keys, key > 0);
        add_values(panel, key, keys, taps);
    }
    write_results(panel);
}

void KERNEL(attend_head)(const attention_head *head) {
    float scales[PANEL_COLUMNS];
    int64_t taps[ATTENTION_KEY_BLOCK];
    for (int i = 0; i < PANEL_COLUMNS; i++) scales[i] = head->settings->scale;
    for (int i = 0; i < ATTENTION_KEY_BLOCK; i++) taps[i] = i * head->value_pitch;
    for (int64_t first = 0; first < head->query_count;) {
        /* Panels of nearly one width, as a narrow last one would wait on its loads. */
        const int64_t left = head->query_count - first, vectors = divide_up(left, VF32_LANES);
        const int64_t width = divide_up(vectors, divide_up(vectors, TILE_VECTORS)) * VF32_LANES;
        query_panel panel = {head, first, MIN(width, left), width, head->scratch};
        panel.scores = panel.queries + head->depth * width;
        panel.sums = panel.scores + ATTENTION_KEY_BLOCK * width;
        attend_panel(&panel, scales, taps);
        first += width;
    }
}
