/* Scaled dot-product attention: softmax(queries x keys * scale + mask) x values. */
#ifndef LANNER_OPS_ATTENTION_H
#define LANNER_OPS_ATTENTION_H

#include "graph/builder.h"

#include <math.h>

/* Floats of one type. The first three are [batch, heads, sequence, depth]. Keys and values may have
 * fewer heads than the queries, each serving a run of neighbours, and the values a depth of their
 * own. The optional mask broadcasts to [batch, query heads, queries, keys]. The output is [batch,
 * query heads, queries, depth of the values]. */
enum { ATTENTION_QUERIES, ATTENTION_KEYS, ATTENTION_VALUES, ATTENTION_MASK, ATTENTION_INPUT_COUNT };

typedef struct {
    float scale;
    bool causal; /* query i sees only the keys up to i + causal_offset */
    int64_t causal_offset;
    bool clears_nan;   /* weights that are NaN, as for a query that sees no key, count as zero */
    bool mask_selects; /* its entries up to HIGHEST_SWALLOWING_MASK replace the score, as a Where
                          does */
} attention_settings;

/* Added to any score of a usual size, a mask this low leaves itself. */
#define HIGHEST_SWALLOWING_MASK (-1e30f)

/* Masks up to this replace their scores, even those that are not finite. NaN if none does. */
static inline float highest_hiding_mask(const attention_settings *settings) {
    if (settings->mask_selects) return HIGHEST_SWALLOWING_MASK;
    return settings->causal ? -INFINITY : NAN;
}

static inline double masked_score(const attention_settings *settings, double score, double mask) {
    return mask <= highest_hiding_mask(settings) ? mask : score + mask;
}

extern const operator_record attention_operator;

value *emit_attention(builder *build, const attention_settings *settings, value *queries,
                      value *keys, value *values, value *mask);

/* How many keys, from the first, a query may see. */
static inline int64_t visible_keys(const attention_settings *settings, int64_t query,
                                   int64_t keys) {
    return settings->causal ? clamp(query + settings->causal_offset + 1, 0, keys) : keys;
}

#endif
