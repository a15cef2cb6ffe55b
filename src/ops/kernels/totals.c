/* Each loop is made once for each of the usual types, and once for all the others. */
#include "ops/kernels/totals.h"

#include "ops/functions.h"

/* Compilers turn a loop over so many elements into vector code. */
#define GROUP 16
#define ROWS_AT_ONCE 4

INLINE accumulator joined(accumulator total, binary_function function, bool is_real,
                          lanner_type type, const void *elements, int64_t i) {
    if (is_real) total.real = simple_binary(function, total.real, real_at(type, elements, i));
    else
        total.integer =
            simple_integer_binary(function, type, total.integer, integer_at(type, elements, i));
    return total;
}

INLINE void join_group(void *restrict totals, const void *restrict elements, int64_t first,
                       binary_function function, bool is_real, lanner_type type) {
    for (int64_t i = 0; i < GROUP; i++)
        if (is_real)
            set_real(LANNER_FLOAT64, totals, i,
                     simple_binary(function, real_at(LANNER_FLOAT64, totals, i),
                                   real_at(type, elements, first + i)));
        else
            set_integer(LANNER_INT64, totals, i,
                        simple_integer_binary(function, type, integer_at(LANNER_INT64, totals, i),
                                              integer_at(type, elements, first + i)));
}

/* Several totals, so that no step waits for the one before. Returns how many elements they took. */
INLINE int64_t join_apart(accumulator *total, const void *elements, int64_t count,
                          binary_function function, bool is_real, lanner_type type) {
    if (count < 2 * GROUP) return 0;
    accumulator parts[GROUP];
    for (int64_t i = 0; i < GROUP; i++)
        if (is_real) parts[i].real = real_at(type, elements, i);
        else parts[i].integer = integer_at(type, elements, i);
    int64_t done = GROUP;
    for (; done + GROUP <= count; done += GROUP)
        join_group(parts, elements, done, function, is_real, type);
    const lanner_type wide = is_real ? LANNER_FLOAT64 : LANNER_INT64;
    UNROLL
    for (int half = GROUP / 2; half; half /= 2)
        for (int i = 0; i < half; i++)
            parts[i] = joined(parts[i], function, is_real, wide, parts, half + i);
    *total = joined(*total, function, is_real, wide, parts, 0);
    return done;
}

INLINE void join_with(const total_run *run, const void *elements, binary_function function,
                      bool into_one, lanner_type type) {
    const bool is_real = type == LANNER_FLOAT32 || type == LANNER_FLOAT64;
    const int64_t count = run->count;
    accumulator *totals = run->totals, total = *totals;
    int64_t i = 0;
    if (into_one) {
        for (i = join_apart(&total, elements, count, function, is_real, type); i < count; i++)
            total = joined(total, function, is_real, type, elements, i);
        *totals = total;
        return;
    }
    for (; i + GROUP <= count; i += GROUP)
        join_group(totals + i, elements, i, function, is_real, type);
    for (; i < count; i++) totals[i] = joined(totals[i], function, is_real, type, elements, i);
}

INLINE void join_type(const total_run *run, const void *elements, binary_function function,
                      bool into_one, lanner_type type) {
    if (function == BINARY_ADD) join_with(run, elements, BINARY_ADD, into_one, type);
    else if (function == BINARY_MULTIPLY) join_with(run, elements, BINARY_MULTIPLY, into_one, type);
    else if (function == BINARY_MAX) join_with(run, elements, BINARY_MAX, into_one, type);
    else join_with(run, elements, BINARY_MIN, into_one, type);
}

void KERNEL(join_totals)(const total_run *run, const void *elements, binary_function function,
                         bool into_one) {
    switch (HAS_RARE_LOOPS ? run->type : LANNER_NO_TYPE) {
    case LANNER_FLOAT32: join_type(run, elements, function, into_one, LANNER_FLOAT32); return;
    case LANNER_FLOAT64: join_type(run, elements, function, into_one, LANNER_FLOAT64); return;
    case LANNER_INT32: join_type(run, elements, function, into_one, LANNER_INT32); return;
    case LANNER_INT64: join_type(run, elements, function, into_one, LANNER_INT64); return;
    default: break;
    }
    const bool is_real = type_is_float(run->type);
    for (int64_t i = 0; i < run->count; i++) {
        accumulator *total = &run->totals[into_one ? 0 : i];
        *total = joined(*total, function, is_real, run->type, elements, i);
    }
}

INLINE void store_one(void *elements, const accumulator *totals, int64_t i, bool is_real,
                      lanner_type type) {
    if (is_real) set_real(type, elements, i, totals[i].real);
    else set_integer(type, elements, i, totals[i].integer);
}

INLINE void store_type(void *restrict elements, const accumulator *restrict totals, int64_t count,
                       lanner_type type) {
    int64_t i = 0;
    for (; i + GROUP <= count; i += GROUP)
        for (int64_t j = 0; j < GROUP; j++)
            store_one(elements, totals, i + j, type == LANNER_FLOAT32, type);
    for (; i < count; i++) store_one(elements, totals, i, type == LANNER_FLOAT32, type);
}

void KERNEL(store_totals)(const total_run *run, void *elements) {
    const lanner_type type = run->type;
    if (type == LANNER_FLOAT32) store_type(elements, run->totals, run->count, LANNER_FLOAT32);
    else if (type == LANNER_INT32) store_type(elements, run->totals, run->count, LANNER_INT32);
    else if (lanner_type_size(type) == sizeof(accumulator))
        memcpy(elements, run->totals, (size_t)run->count * sizeof(accumulator));
    else
        for (int64_t i = 0; i < run->count; i++)
            store_one(elements, run->totals, i, type_is_float(type), type);
}

/* A masked load waits for any store within a whole vector's reach, so short rows are all read
 * before one is written. */
INLINE void add_floats(const added_rows *block, int64_t first, int rows) {
    float *target = (float *)block->target + first * block->target_pitch;
    const float *source = (const float *)block->source + first * block->source_pitch;
    for (int64_t i = 0; i < block->columns; i += VF32_LANES) {
        const size_t lanes = lanes_at(i, block->columns);
        vf32 sums[ROWS_AT_ONCE];
        UNROLL
        for (int row = 0; row < rows; row++)
            sums[row] = vf32_load_partial(target + row * block->target_pitch + i, lanes) +
                        vf32_load_partial(source + row * block->source_pitch + i, lanes);
        UNROLL
        for (int row = 0; row < rows; row++)
            vf32_store_partial(target + row * block->target_pitch + i, sums[row], lanes);
    }
}

void KERNEL(add_rows)(const added_rows *given) {
    const added_rows block = *given;
    int64_t row = 0;
    if (block.type == LANNER_FLOAT32 && block.target_step == 1) {
        for (; row + ROWS_AT_ONCE <= block.rows; row += ROWS_AT_ONCE)
            add_floats(&block, row, ROWS_AT_ONCE);
        for (; row < block.rows; row++) add_floats(&block, row, 1);
    }
    for (; row < block.rows; row++)
        for (int64_t i = 0; i < block.columns; i++) {
            const int64_t at = row * block.target_pitch + i * block.target_step;
            set_real(block.type, block.target, at,
                     real_at(block.type, block.target, at) +
                         real_at(block.type, block.source, row * block.source_pitch + i));
        }
}
