/* What the CPU back end runs: steps over buffers.
 *
 * A step's work is a grid of rows (pixels, tokens) and columns (groups of channels). The scheduler
 * cuts it into tasks. It knows nothing of operators: only which rows of each operand a range of the
 * step's rows touches, and roughly what they cost. */
#ifndef LANNER_CPU_STEP_H
#define LANNER_CPU_STEP_H

#include "graph/backend.h"

typedef struct {
    int64_t begin, end;
} range;

static inline int64_t range_length(range r) { return MAX(r.end - r.begin, 0); }

/* Share `part` of `parts` of a range. */
static inline range share_of(range whole, int64_t part, int64_t parts) {
    const int64_t length = whole.end - whole.begin;
    return (range){whole.begin + length * part / parts, whole.begin + length * (part + 1) / parts};
}

typedef enum {
    IN_WORKSPACE,
    IN_LANE, /* a sliding window of rows in each thread's own memory; the scheduler decides this */
    IN_CONSTANT,
    IN_INPUT,
    IN_OUTPUT,
} buffer_home;

typedef struct buffer {
    buffer_home home;
    size_t bytes;
    size_t pitch;     /* bytes from one of its rows to the next */
    size_t port;      /* which input or output */
    uintptr_t offset; /* in its home; a constant's address */

    /* The scheduler's: */
    size_t first_step, last_step;
    bool by_rows;      /* every operand names whole rows of it */
    bool carries_rows; /* keeps rows from one band of a chain to the next */
    range wanted, held;
} buffer;

/* Maps a step's rows to an operand's, both being images flattened over batch, height and width.
 * Output line y reads the input lines from (y * scale + low) / divisor to (y * scale + high) /
 * divisor, rounded down, as far as they exist. */
typedef struct {
    int64_t input_height, input_width, output_height, output_width;
    int64_t scale, divisor, low, high;
} row_map;

/* Row r covers `width` bytes from offset + r * pitch. With no pitch, every row may touch them all.
 */
typedef struct {
    buffer *buffer; /* NULL for an absent operand */
    size_t offset, pitch, width;
    size_t origin;      /* from `offset` to the address that the step is given */
    const row_map *map; /* NULL: the step's own rows */
    bool writes;
    bool may_be_overwritten; /* by the step's output, whose elements each replace their own here */
} operand;

/* A rectangle of one step's work. */
typedef struct {
    const void *settings;
    range rows, columns;
    int64_t last_row; /* that this lane has in this step, be it in a later task */
    /* For each operand, the address that its first element would have. Only the rows that this task
     * touches need exist. */
    void *const *data;
    void *scratch;
    lanner_error *error;
} task;

/* Denormals are flushed while it runs. Fails only on bad data. */
typedef lanner_status step_function(const task *work);

typedef struct {
    step_function *run;
    const void *settings;
    operand *operands;
    size_t operand_count;
    size_t scratch_bytes;
    bool exact_denormals; /* runs without flushing them */

    int64_t rows, columns;
    int64_t granule; /* a task's rows begin and end at multiples of this */
    int64_t quantum; /* and cost as if their number were rounded up to a multiple of this */
    /* In cycles: a task costs cell * rows * columns + row * rows + column * columns. */
    double cell_cost, row_cost, column_cost;
    size_t weight_bytes; /* that its columns stream through, all together */

    lanner_step report;
} step;

/* As PICK() for a cpu_target, with its dot-product instructions if it has them. */
#define PICK_DOT(name, target)                                                                     \
    ((target)->has_dot                                                                             \
         ? ((__typeof__(&name##_portable)[ISA_COUNT])DOT_VARIANTS(name))[(target)->isa]            \
         : PICK(name, (target)->isa))

#endif
