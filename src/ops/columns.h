/* Operators that need to know which cell each tap of a sliding window reads. */
#ifndef LANNER_OPS_COLUMNS_H
#define LANNER_OPS_COLUMNS_H

#include "ops/window.h"

/* Col2Im: adds the columns [batch, channels * taps, windows] into images of these spatial sizes.
 * The window's rank must be set. */
typedef struct {
    window window;
    int64_t sizes[MAX_SPATIAL_RANK];
} fold_settings;
extern const operator_record fold_operator;

/* Where in the whole input each result of a max pool lies, as int64. */
typedef struct {
    pool_settings pool;
    bool column_major; /* over the spatial axes */
} pool_index_settings;
extern const operator_record pool_index_operator;

#endif
