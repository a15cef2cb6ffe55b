/* Packed weights: one form for every input shape, shared by all of a model's plans. */
#ifndef LANNER_CPU_WEIGHTS_H
#define LANNER_CPU_WEIGHTS_H

#include "base/names.h"
#include "cpu/kernels/bytes.h"
#include "cpu/kernels/halves.h"
#include "cpu/kernels/paired.h"
#include "cpu/lower.h"

/* For each group, a matrix of `depth` by `columns`, stored as panels of a few vectors' width, one
 * after another. A convolution's depth runs over channels and then taps, as in the file. A
 * depthwise layer is one group whose columns are the channels. A deconvolution's columns run over
 * taps and then output channels. */
typedef struct {
    int64_t groups, depth, columns;
    int64_t lanes, vectors, panels; /* the last two in each group */
    /* If set, the weights are scaled for the paired product, and fit no other. */
    const balance *balance;

    bool is_finite; /* known to be, so that a zero input adds nothing */

    /* With bytes or pairs the depth counts words, which hold several channels of one tap. */
    weight_format format;
    int64_t taps;           /* for a format other than floats */
    float *panel_factors;   /* see half_panel */
    int32_t *column_sums;   /* see byte_product */
    uint32_t *column_sizes; /* sums of magnitudes, where there are several taps */
    const int32_t *weight_zeros, *ones;
    int32_t one_count;
} weight_layout;

weight_layout lay_out_weights(const cpu_target *target, int64_t groups, int64_t depth,
                              int64_t columns);

/* The columns of a panel within its group. */
static inline range panel_columns(const weight_layout *layout, int64_t panel) {
    const int64_t end = layout->vectors * (panel + 1) / layout->panels * layout->lanes;
    return (range){layout->vectors * panel / layout->panels * layout->lanes,
                   MIN(end, layout->columns)};
}
static inline int64_t panel_width(const weight_layout *layout, range columns) {
    return (range_length(columns) + layout->lanes - 1) & -layout->lanes;
}
static inline int64_t group_floats(const weight_layout *layout) {
    return layout->vectors * layout->lanes * layout->depth;
}
/* Where the panel that starts at `column` lies, in floats. */
static inline int64_t panel_offset(const weight_layout *layout, int64_t group, int64_t column) {
    return group * group_floats(layout) + column * layout->depth;
}

static inline bool is_widened(const weight_layout *layout) {
    return layout->format >= BFLOAT_WEIGHTS;
}
/* The memory that so many of the tile's weights take. */
static inline int64_t stored_words(const weight_layout *layout, int64_t floats) {
    return is_widened(layout) ? floats / 2 : floats;
}

/* Some rows of the panel with this number among all groups', and room for them as floats. */
half_panel describe_halves(const weight_layout *layout, const float *packed, int64_t number,
                           range rows, float *floats);
weight_format format_of(const node *layer);
/* Whether the layer was prepared, and as floats that are all finite. */
bool has_finite_floats(const node *layer);
/* The layout that 16-bit weights have once widened, and all of them so. */
weight_layout as_floats(weight_layout layout);
void widen_panels(const cpu_target *target, const weight_layout *layout, const float *packed,
                  float *floats);

/* Whether a quantised layer is depthwise. Its panels, like a pool's, have up to four vectors. */
bool keeps_byte_channels(const node *layer);
bool slides_over_bytes(const node *layer);
weight_layout lay_out_bytes(const cpu_target *target, bool keeps_channels, int64_t groups,
                            int64_t depth, int64_t columns);

/* Cycles for one row of one group. */
double product_cycles(const weight_layout *layout, bool paired);
double balancing_cycles(const weight_layout *layout);

/* Whether the layer's groups have so few outputs that it is computed a vector of groups at a time.
 */
bool is_depthwise(const cpu_target *target, const node *layer);
/* Among those, a convolution whose groups have as many outputs as inputs: 2, 4 or 8. */
bool has_small_groups(const cpu_target *target, const node *layer);

/* A layer's packed weights, as a vector: those from loading, or else packed now if they are
 * constant, or by a step if not. */
view layer_weights(lowering *lower, const node *layer, weight_layout *layout);

/* Room for a form of a prepared layer's weights that only some shapes want, shared by all plans
 * from then on. `form` is below MAX_DERIVED_FORMS. Sets `is_new` if the caller must fill it. NULL
 * if the layer was not prepared, or after a failure. */
#define MAX_DERIVED_FORMS 9
float *derived_weights(lowering *lower, const node *layer, int form, int64_t floats, bool *is_new);

/* Layers whose weights are to be packed at load. Zero is an empty list. */
typedef struct {
    arena memory;
    struct packing **jobs;
    size_t count;
    name_table by_source;
} packing_list;

/* Sets layer->prepared, in `store`, if its weights are float32 or quantised constants. */
lanner_status queue_weights(const cpu_target *target, arena *store, packing_list *list, node *layer,
                            lanner_error *error);
/* Packs on all threads, releasing mapped pages as it goes. */
lanner_status pack_queued(const cpu_target *target, packing_list *list, lanner_error *error);

#endif
