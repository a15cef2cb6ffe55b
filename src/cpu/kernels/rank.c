/* Finds each of a few results by a pass of its own, and many by a sieve. Both have few branches
 * that depend on the data. */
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

/* Elements that may yet be among the best, in their first order. */
typedef struct {
    int32_t *keys, *indices;
    int64_t count;
} candidates;

static int64_t count_from(const candidates *held, int32_t least) {
    vi32 counts = {0};
    for (int64_t i = 0; i < held->count; i += VF32_LANES)
        counts -= vi32_load(held->keys + i) >= least;
    UNROLL
    for (int distance = VF32_LANES / 2; distance; distance /= 2)
        counts += (vi32)vf32_swap((vf32)counts, distance);
    return counts[0];
}

/* Keeps the best `wanted`, by a search for the key that parts them from the rest. Returns that key,
 * which no later element need be kept for equalling. */
static int32_t keep_best(candidates *held, int64_t wanted) {
    vi32_store(held->keys + held->count, vi32_splat(INT32_MIN));
    int64_t low = -INFINITY_BITS - 2, high = INFINITY_BITS + 2, above = 0;
    for (int64_t found = held->count; high - low > 1 && found != wanted;) {
        const int64_t middle = low + (high - low) / 2;
        found = count_from(held, (int32_t)middle);
        if (found >= wanted) low = middle;
        else high = middle, above = found;
    }
    int64_t kept = 0, ties = wanted - above;
    for (int64_t i = 0; i < held->count; i++) {
        const int32_t key = held->keys[i];
        held->keys[kept] = key, held->indices[kept] = held->indices[i];
        kept += key == low ? ties-- > 0 : key > low;
    }
    held->count = kept;
    return (int32_t)low;
}

/* A candidate's place is the number of those that are better. */
static void place_candidates(const candidates *held, const rank_lists *row) {
    for (int64_t first = 0; first < held->count; first += VF32_LANES) {
        const vi32 keys = vi32_load(held->keys + first);
        const int64_t lanes = (int64_t)lanes_at(first, held->count);
        vi32 places = {0};
        for (int64_t i = 0; i < first; i++) places -= held->keys[i] >= keys;
        for (int32_t i = 0; i < lanes; i++)
            places -= held->keys[first + i] - (i < vi32_lane_numbers()) > keys;
        for (int64_t i = first + lanes; i < held->count; i++) places -= held->keys[i] > keys;
        for (int64_t i = 0; i < lanes; i++) {
            const int32_t index = held->indices[first + i];
            row->indices[places[i]] = index;
            if (row->values) row->values[places[i]] = row->input[index];
        }
    }
}

void KERNEL(sift_top)(const rank_lists *given, const top_settings *top) {
    const rank_lists row = *given;
    const int32_t flip = top->smallest ? -1 : 0;
    const int64_t capacity = sieve_capacity(top->count), room = capacity - 2 * VF32_LANES;
    candidates held = {row.scratch, (int32_t *)row.scratch + capacity, MIN(row.size, room)};
    int64_t at = 0;
    for (; at < held.count; at += VF32_LANES) {
        const vf32 x = vf32_load_partial(row.input + at, lanes_at(at, row.size));
        vi32_store(held.keys + at, keys_of(x, flip));
        vi32_store(held.indices + at, vi32_lane_numbers() + (int32_t)at);
    }
    while (held.count > top->count) {
        const int32_t bound = keep_best(&held, top->count);
        for (; at < row.size && held.count < room; at += VF32_LANES) {
            const size_t lanes = lanes_at(at, row.size);
            const vi32 keys = keys_of(vf32_load_partial(row.input + at, lanes), flip);
            for (unsigned bits = vi32_bits(keys > bound) & ((1u << lanes) - 1); bits;
                 bits &= bits - 1) {
                held.keys[held.count] = keys[__builtin_ctz(bits)];
                held.indices[held.count++] = (int32_t)at + __builtin_ctz(bits);
            }
        }
    }
    place_candidates(&held, &row);
}
