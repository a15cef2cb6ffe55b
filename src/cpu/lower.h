/* Lowering a concrete graph to steps, and the tools that each file in steps/ does it with.
 *
 * A lowering function gets the views of a node's inputs in the layout it needs, makes views for the
 * outputs, and adds steps. Failures stay in the builder, as they do when emitting: views are then
 * harmless, and add_step() and BUILD_NEW() return NULL. */
#ifndef LANNER_CPU_LOWER_H
#define LANNER_CPU_LOWER_H

#include "cpu/view.h"

typedef enum {
    FLOAT_WEIGHTS,
    BYTE_WEIGHTS,
    BFLOAT_PAIRS,   /* multiplied as they are, by inputs rounded likewise */
    BFLOAT_WEIGHTS, /* these two are widened a block at a time, for the float kernels */
    HALF_WEIGHTS,
} weight_format;

/* The machine that steps are made for. */
typedef struct {
    instruction_set isa;
    int threads;
    int64_t lanes;          /* floats in a vector */
    int64_t panel_columns;  /* of packed weights */
    size_t cache_bytes;     /* of one core's second level */
    int registers;          /* for vectors */
    bool pairs;             /* the paired inner product is the faster one */
    bool has_dot;           /* of bytes */
    int64_t sparse_vectors; /* whose weights for one span stay in the first-level cache */
    weight_format halves;   /* for float layers that suit 16 bits; FLOAT_WEIGHTS for none */
} cpu_target;

typedef struct {
    builder *build;
    const cpu_target *target;
    const node *node; /* being lowered */
    struct value_facts *values;
    step **steps;
    size_t step_count;
    buffer nowhere; /* for views made after a failure */
} lowering;

/* Returns false, having done nothing, to leave the node to its reference kernel. Is not called when
 * every output is empty. */
typedef bool lowering_function(lowering *lower, const node *self);

void lower_graph(lowering *lower);

/* ---- Views of values ---- */

view view_of(lowering *lower, const value *tensor);
void set_view(lowering *lower, const value *tensor, view where);

/* These copy the value if its layout does not allow it. */
view dense_input(lowering *lower, const value *tensor);
/* A view, in the value's own shape, for which as_matrix() holds. */
view ordered_input(lowering *lower, const value *tensor, axis_order order);
view matrix_input(lowering *lower, const value *tensor, axis_order order);

/* Each gives a node's output its memory. That is inside a concatenation or an output of the graph
 * where the layout allows. Padded rows start on vector boundaries. */
view dense_output(lowering *lower, const value *tensor);
view ordered_output(lowering *lower, const value *tensor, axis_order order, bool padded);
view matrix_output(lowering *lower, const value *tensor, axis_order order, bool padded);

/* Memory that belongs to no value. */
view temporary(lowering *lower, size_t element_size, int rank, const int64_t *shape,
               axis_order order, bool padded);
view temporary_matrix(lowering *lower, int64_t rows, int64_t columns); /* float32, padded */
/* A dense vector over data that outlives the plan. */
view constant_view(lowering *lower, const void *data, size_t element_size, int64_t count);

/* ---- Steps ---- */

/* Appends a step of one column with room for its operands. Steps run in the order they are added,
 * so get the views first. The caller sets its costs. */
step *add_step(lowering *lower, const char *kernel, step_function *run, const void *settings,
               int64_t rows, size_t operand_count);

/* The same for the node being lowered, with its inputs and then its outputs as dense operands. */
step *add_dense_step(lowering *lower, const char *kernel, step_function *run, const void *settings,
                     int64_t rows);

/* The step's rows are the first `row_rank` axes of the view, or map to them. */
operand read_rows(lowering *lower, const view *source, int row_rank, const row_map *map);
operand write_rows(lowering *lower, const view *target, int row_rank);
/* Any row may touch any element. */
operand read_all(const view *source);
operand write_all(const view *target);

/* A map from each of an image's `pixels` rows to that image's single row. */
const row_map *map_to_image(lowering *lower, int64_t pixels);
const row_map *keep_map(lowering *lower, row_map map);

/* Adds a strided copy between views of one shape. */
void copy_view(lowering *lower, const view *target, const view *source);

/* Cycles for so many floats at so many cycles a vector. */
static inline double vector_cost(const lowering *lower, int64_t floats, double cycles) {
    return (double)divide_up(floats, lower->target->lanes) * cycles;
}

#endif
