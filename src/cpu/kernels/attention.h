/* Attention for one head, without ever holding all of its scores. */
#ifndef LANNER_CPU_KERNELS_ATTENTION_H
#define LANNER_CPU_KERNELS_ATTENTION_H

#include "base/machine.h"
#include "ops/attention.h"

/* Keys that are scored at a time: their scores stay in the first-level cache. */
#define ATTENTION_KEY_BLOCK 128

/* Rows are contiguous, and pitches count floats. */
typedef struct {
    const attention_settings *settings;
    int64_t first_query, query_count, key_count, depth, value_depth;
    const float *queries, *keys, *values;
    const float *mask; /* may be NULL; a pitch of 0 repeats one row */
    float *output;
    int64_t query_pitch, key_pitch, value_pitch, mask_pitch, output_pitch;
    const float *next_keys, *next_values; /* another head's, to be fetched meanwhile; may be NULL */
    float *scratch;                       /* attention_scratch_rows() rows of a full panel */
} attention_head;

static inline int64_t attention_scratch_rows(int64_t depth, int64_t value_depth) {
    enum { TALLEST_TILE = 16 }; /* the sums are rounded up to whole tiles */
    return depth + ATTENTION_KEY_BLOCK + value_depth + TALLEST_TILE;
}

/* So few would leave most lanes of a vector empty, and are taken one at a time. */
static inline bool has_few_queries(int64_t queries, int64_t lanes) { return queries <= lanes / 4; }

typedef void attention_kernel(const attention_head *head);
DECLARE_VARIANTS(attention_kernel, attend_head);

#endif
