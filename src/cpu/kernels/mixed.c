/* Widens each operand to float or int64, computes, and narrows the result. The loops go by whole
 * groups, which compilers turn into vector code. */
#include "cpu/kernels/mixed.h"

#include "base/half.h"
#include "base/simd/simd.h"
#include "ops/elements.h"
#include "ops/functions.h"

#define GROUP 32
// NOLINTBEGIN(bugprone-macro-parentheses): i is a name
#define EACH(i, count)                                                                             \
    for (int64_t group = 0; group < (count); group += GROUP)                                       \
        for (int64_t lane = 0, (i) = group; lane < GROUP; lane++, (i)++)
// NOLINTEND(bugprone-macro-parentheses)

typedef struct {
    _Alignas(CACHE_LINE) float reals[MIXED_RUN];
    int64_t integers[MIXED_RUN];
} numbers;

INLINE void move_elements(char *target, int64_t to, const char *source, int64_t from, int64_t count,
                          int64_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(target + i * to * size, source + i * from * size, (size_t)size);
}

static void move(void *target, int64_t to, const void *source, int64_t from, int64_t count,
                 size_t size) {
    if (to == 1 && from == 1) memcpy(target, source, (size_t)count * size);
    else if (size == 1) move_elements(target, to, source, from, count, 1);
    else if (size == 2) move_elements(target, to, source, from, count, 2);
    else if (size == 4) move_elements(target, to, source, from, count, 4);
    else move_elements(target, to, source, from, count, 8);
}

static void widen(numbers *restrict wide, const void *restrict data, lanner_type type, int64_t n) {
    // clang-format off
    switch (type) {
    case LANNER_FLOAT32: EACH(i, n) wide->reals[i] = ((const float *)data)[i]; break;
    case LANNER_FLOAT16: EACH(i, n) wide->reals[i] = half_to_float(((const uint16_t *)data)[i]); break;
    case LANNER_BFLOAT16: EACH(i, n) wide->reals[i] = bfloat_to_float(((const uint16_t *)data)[i]); break;
    case LANNER_BOOL: EACH(i, n) wide->integers[i] = ((const uint8_t *)data)[i] != 0; break;
    case LANNER_UINT8: EACH(i, n) wide->integers[i] = ((const uint8_t *)data)[i]; break;
    case LANNER_INT8: EACH(i, n) wide->integers[i] = (int64_t)((const int8_t *)data)[i]; break;
    case LANNER_UINT16: EACH(i, n) wide->integers[i] = ((const uint16_t *)data)[i]; break;
    case LANNER_INT16: EACH(i, n) wide->integers[i] = ((const int16_t *)data)[i]; break;
    case LANNER_UINT32: EACH(i, n) wide->integers[i] = ((const uint32_t *)data)[i]; break;
    case LANNER_INT32: EACH(i, n) wide->integers[i] = ((const int32_t *)data)[i]; break;
    default: EACH(i, n) wide->integers[i] = ((const int64_t *)data)[i];
    }
    // clang-format on
}

static void narrow(void *restrict data, const numbers *restrict wide, lanner_type type, int64_t n) {
    // clang-format off
    switch (type) {
    case LANNER_FLOAT32: EACH(i, n) ((float *)data)[i] = wide->reals[i]; break;
    case LANNER_FLOAT16: EACH(i, n) ((uint16_t *)data)[i] = float_to_half(wide->reals[i]); break;
    case LANNER_BFLOAT16: EACH(i, n) ((uint16_t *)data)[i] = float_to_bfloat(wide->reals[i]); break;
    case LANNER_BOOL: EACH(i, n) ((uint8_t *)data)[i] = wide->integers[i] != 0; break;
    case LANNER_UINT8:
    case LANNER_INT8: EACH(i, n) ((uint8_t *)data)[i] = (uint8_t)wide->integers[i]; break;
    case LANNER_UINT16:
    case LANNER_INT16: EACH(i, n) ((uint16_t *)data)[i] = (uint16_t)wide->integers[i]; break;
    case LANNER_UINT32:
    case LANNER_INT32: EACH(i, n) ((uint32_t *)data)[i] = (uint32_t)wide->integers[i]; break;
    default: EACH(i, n) ((int64_t *)data)[i] = wide->integers[i];
    }
    // clang-format on
}

static bool fills_groups(const mixed_run *run, size_t operand) {
    return run->steps[operand] == 1 && run->count % GROUP == 0;
}

static void load(numbers *wide, const mixed_run *run, size_t input) {
    const lanner_type type = run->node->inputs[input]->type;
    const void *data = run->data[input];
    if (run->steps[input] == 0 && type_is_float(type)) {
        const float number = (float)read_real(type, data, 0);
        EACH(i, run->count) wide->reals[i] = number;
    } else if (run->steps[input] == 0) {
        const int64_t number = read_integer(type, data, 0);
        EACH(i, run->count) wide->integers[i] = number;
    } else if (fills_groups(run, input)) {
        widen(wide, data, type, run->count);
    } else {
        _Alignas(CACHE_LINE) char staged[MIXED_RUN * sizeof(int64_t)];
        const size_t size = lanner_type_size(type);
        memset(staged + (size_t)(run->count / GROUP * GROUP) * size, 0,
               run->count % GROUP ? GROUP * size : 0);
        move(staged, 1, data, run->steps[input], run->count, size);
        widen(wide, staged, type, run->count);
    }
}

static void store(const numbers *wide, const mixed_run *run) {
    const lanner_type type = run->node->outputs[0]->type;
    const size_t output = run->node->input_count;
    _Alignas(CACHE_LINE) char staged[MIXED_RUN * sizeof(int64_t)];
    const bool direct = fills_groups(run, output);
    narrow(direct ? run->data[output] : staged, wide, type, run->count);
    if (!direct)
        move(run->data[output], run->steps[output], staged, 1, run->count, lanner_type_size(type));
}

static void convert(numbers *x, lanner_type from, lanner_type to, int64_t n) {
    if (type_is_float(from) == type_is_float(to)) return;
    if (type_is_float(to)) {
        EACH(i, n) x->reals[i] = (float)x->integers[i];
    } else if (to == LANNER_BOOL) {
        EACH(i, n) x->integers[i] = x->reals[i] != 0;
    } else {
        EACH(i, n) x->integers[i] = saturate(to, x->reals[i]);
    }
}

static void compare_reals(numbers *restrict a, const numbers *restrict b, binary_function function,
                          int64_t n) {
    if (function == BINARY_EQUAL) EACH(i, n) a->integers[i] = a->reals[i] == b->reals[i];
    else if (function == BINARY_LESS) EACH(i, n) a->integers[i] = a->reals[i] < b->reals[i];
    else EACH(i, n) a->integers[i] = a->reals[i] <= b->reals[i];
}

static void combine_integers(int64_t *restrict a, const int64_t *restrict b,
                             binary_function function, lanner_type type, int64_t n) {
    // clang-format off
    switch (function) {
    case BINARY_ADD: EACH(i, n) a[i] = (int64_t)((uint64_t)a[i] + (uint64_t)b[i]); break;
    case BINARY_SUBTRACT: EACH(i, n) a[i] = (int64_t)((uint64_t)a[i] - (uint64_t)b[i]); break;
    case BINARY_MULTIPLY: EACH(i, n) a[i] = (int64_t)((uint64_t)a[i] * (uint64_t)b[i]); break;
    case BINARY_AND: EACH(i, n) a[i] &= b[i]; break;
    case BINARY_OR: EACH(i, n) a[i] |= b[i]; break;
    case BINARY_EQUAL: EACH(i, n) a[i] = a[i] == b[i]; break;
    case BINARY_LESS: EACH(i, n) a[i] = a[i] < b[i]; break;
    case BINARY_LESS_OR_EQUAL: EACH(i, n) a[i] = a[i] <= b[i]; break;
    default: for (int64_t i = 0; i < n; i++) a[i] = apply_integer_binary(function, type, a[i], b[i]);
    }
    // clang-format on
}

/* Leaves the choice in the condition's place. */
static void choose(numbers *restrict x, const numbers *restrict yes, const numbers *restrict no,
                   lanner_type type, int64_t n) {
    if (type_is_float(type)) {
        EACH(i, n) {
            const float first = yes->reals[i], second = no->reals[i];
            x->reals[i] = x->integers[i] ? first : second;
        }
    } else {
        EACH(i, n)
        x->integers[i] = no->integers[i] ^ (-x->integers[i] & (yes->integers[i] ^ no->integers[i]));
    }
}

void KERNEL(compute_mixed)(const mixed_run *run) {
    const node *self = run->node;
    const lanner_type from = self->inputs[0]->type, to = self->outputs[0]->type;
    const int64_t n = run->count;
    numbers wide[MAX_MIXED_OPERANDS - 1];
    for (size_t i = 0; i < self->input_count; i++) load(&wide[i], run, i);
    if (self->op == &cast_operator) {
        convert(wide, from, to, n);
    } else if (self->op == &where_operator) {
        choose(&wide[0], &wide[1], &wide[2], to, n);
    } else if (self->op == &binary_operator) {
        const binary_function function = ((const binary_settings *)self->settings)->function;
        if (type_is_float(from)) compare_reals(&wide[0], &wide[1], function, n);
        else combine_integers(wide[0].integers, wide[1].integers, function, from, n);
    } else if (from == LANNER_BOOL) {
        const int64_t flip = ((const unary_settings *)self->settings)->function == UNARY_NOT;
        EACH(i, n) wide->integers[i] ^= flip;
    } else {
        for (int64_t i = 0; i < n; i++)
            wide->integers[i] = apply_integer_unary(self->settings, from, wide->integers[i]);
    }
    store(wide, run);
}
