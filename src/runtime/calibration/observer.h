/* Nodes that measure what passes through them while a model runs. */
#ifndef LANNER_RUNTIME_CALIBRATION_OBSERVER_H
#define LANNER_RUNTIME_CALIBRATION_OBSERVER_H

#include "graph/builder.h"

#define HISTOGRAM_BINS 2048

typedef struct {
    double difference, size; /* sums of squares */
} error_sums;

void add_errors(error_sums *sums, const float *expected, const float *found, size_t count);
/* The length of the difference over that of what was expected. */
double relative_error(const error_sums *sums);

typedef enum { FINDING_RANGES, COUNTING, COMPARING } calibration_stage;

/* What is known of one layer. */
typedef struct layer_record {
    const calibration_stage *stage;
    bool has_infinities;           /* or NaN */
    float low, high;               /* of its input, and 0 */
    uint64_t bins[HISTOGRAM_BINS]; /* of the same between those two, but for zeros */
    error_sums errors;             /* of its output */
} layer_record;

/* Each returns its first tensor unchanged. The first does what the record's stage asks. */
value *observe_input(builder *build, layer_record *record, value *x);
value *compare_outputs(builder *build, layer_record *record, value *expected, value *found);

/* The bounds within which rounding and clipping together change the counted input least. */
void choose_bounds(const layer_record *record, float *low, float *high);

#endif
