/* What the paired product needs to know of packed weights; see kernels/paired.h. */
#ifndef LANNER_CPU_PAIRING_H
#define LANNER_CPU_PAIRING_H

#include "cpu/kernels/paired.h"
#include "cpu/weights.h"

typedef struct pairing {
    const paired_kernels *kernels;
    float mean_square;
    float *row_shares;   /* each row's mean square, as a multiple of that */
    float *column_terms; /* panel after panel */
    bool *is_even;       /* for each panel: whether all its columns are near the usual size */
    bool is_useful;      /* some panel is even */
} pairing;

/* Sets layout->pairing if this machine and such weights gain by it. False if memory ran out. */
bool reserve_pairing(const cpu_target *target, arena *store, const node *layer,
                     weight_layout *layout);
/* Fills it in, once the weights are packed. */
void survey_weights(const weight_layout *layout, const float *packed);

static inline float *terms_of_panel(const weight_layout *layout, range columns) {
    return layout->pairing->column_terms + columns.begin * chunk_count(layout->depth);
}

#endif
