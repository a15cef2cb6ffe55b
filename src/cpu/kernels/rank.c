/* Finds each result by a pass of its own, which has no branch that depends on the data. */
#include "cpu/kernels/rank.h"

#include "base/simd/simd.h"

#define INFINITY_BITS 0x7f800000

typedef struct {
    vi32 key, index;
} leaders;

/* Integers that compare as the floats do, NaN highest; with `flip` at -1, the other way round. */
INLINE vi32 keys_of(vf32 x, int32_t flip) {
    const vi32 magnitude = (vi32)vf32_abs(x), sign = (vi32)x >> 31;
    return vi32_select(magnitude > INFINITY_BITS, vi32_splat(INFINITY_BITS + 1),
                       (magnitude ^ sign) - sign) ^
           flip;
}

/* Keeps the better in each lane, of those that rank after `last`. */
INLINE void challenge(leaders *best, leaders next, const leaders *last) {
    if (last)
        next.key = vi32_select(next.key < last->key - (next.index > last->index), next.key,
                               vi32_splat(INT32_MIN));
    best->index = vi32_select(next.key > best->key, next.index, best->index);
    best->key = vi32_max(next.key, best->key);
}

INLINE vi32 spread_largest(vi32 v) {
    UNROLL
    for (int distance = VF32_LANES / 2; distance; distance /= 2)
        v = vi32_max(v, (vi32)vf32_swap((vf32)v, distance));
    return v;
}

/* Every lane gets the winner. */
INLINE leaders best_of_row(const rank_lists *row, int32_t flip, const leaders *last) {
    leaders best = {vi32_splat(INT32_MIN)};
    vi32 index = vi32_lane_numbers();
    int64_t i = 0;
    for (; i + VF32_LANES <= row->size; i += VF32_LANES, index += VF32_LANES)
        challenge(&best, (leaders){keys_of(vf32_load(row->input + i), flip), index}, last);
    const vi32 tail = keys_of(vf32_load_partial(row->input + i, (size_t)(row->size - i)), flip);
    challenge(
        &best,
        (leaders){vi32_select(index < (int32_t)row->size, tail, vi32_splat(INT32_MIN)), index},
        last);
    const vi32 key = spread_largest(best.key);
    return (leaders){
        key, ~spread_largest(vi32_select(best.key == key, ~best.index, vi32_splat(INT32_MIN)))};
}

INLINE leaders best_of_columns(const rank_lists *columns, int32_t flip, const leaders *last) {
    leaders best = {vi32_splat(INT32_MIN)};
    vi32 index = {0};
    for (int64_t i = 0; i < columns->size; i++, index += 1) {
        const vf32 x =
            vf32_load_partial(columns->input + i * columns->step, (size_t)columns->lists);
        challenge(&best, (leaders){keys_of(x, flip), index}, last);
    }
    return best;
}

INLINE leaders best_after(const rank_lists *lists, int32_t flip, const leaders *last) {
    return lists->step == 1 ? best_of_row(lists, flip, last) : best_of_columns(lists, flip, last);
}

void KERNEL(select_top)(const rank_lists *given, const top_settings *top) {
    const rank_lists lists = *given;
    const int32_t flip = top->smallest ? -1 : 0;
    leaders best = best_after(&lists, flip, NULL);
    for (int64_t place = 0; place < top->count; place++) {
        if (place) best = best_after(&lists, flip, &best);
        int32_t indices[VF32_LANES];
        vi32_store(indices, best.index);
        int64_t *places = lists.indices + place * lists.step;
        if (lists.lists == VF32_LANES)
            for (int i = 0; i < VF32_LANES; i++) places[i] = indices[i];
        else
            for (int64_t i = 0; i < lists.lists; i++) places[i] = indices[i];
        for (int64_t i = 0; lists.values && i < lists.lists; i++)
            lists.values[place * lists.step + i] = lists.input[indices[i] * lists.step + i];
    }
}
