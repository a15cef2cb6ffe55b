/* Widens each operand to float or int64, computes, and narrows the result. The loops go by whole
 * groups, which compilers turn into vector code. The last group overlaps the one before it, so
 * no loop works in place, and none is shorter than a group. */
#include "cpu/kernels/mixed.h"

#include "base/half.h"
#include "base/simd/simd.h"
#include "ops/elements.h"
#include "ops/functions.h"

#define GROUP 32
#define EACH(i, count)                                                                             \
    for (int64_t group = 0; group < (count); group += GROUP)                                       \
        for (int64_t lane = 0, (i) = MIN(group, (count)-GROUP); lane < GROUP; lane++, (i)++)

typedef union {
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
    case LANNER_FLOAT16: EACH(i, n) wide->reals[i] = half_to_float(((const uint16_t *)data)[i]); break;
    case LANNER_BFLOAT16: EACH(i, n) wide->reals[i] = bfloat_to_float(((const uint16_t *)data)[i]); break;
    case LANNER_BOOL: EACH(i, n) wide->integers[i] = ((const uint8_t *)data)[i] != 0; break;
    case LANNER_UINT8: EACH(i, n) wide->integers[i] = ((const uint8_t *)data)[i]; break;
    case LANNER_INT8: EACH(i, n) wide->integers[i] = (int64_t)((const int8_t *)data)[i]; break;
    case LANNER_UINT16: EACH(i, n) wide->integers[i] = ((const uint16_t *)data)[i]; break;
    case LANNER_INT16: EACH(i, n) wide->integers[i] = ((const int16_t *)data)[i]; break;
    case LANNER_UINT32: EACH(i, n) wide->integers[i] = ((const uint32_t *)data)[i]; break;
    default: EACH(i, n) wide->integers[i] = ((const int32_t *)data)[i];
    }
    // clang-format on
}

static void narrow(void *restrict data, const void *restrict wide, lanner_type type, int64_t n) {
    const float *reals = wide;
    const int64_t *integers = wide;
    // clang-format off
    switch (type) {
    case LANNER_FLOAT32: EACH(i, n) ((float *)data)[i] = reals[i]; break;
    case LANNER_FLOAT16: EACH(i, n) ((uint16_t *)data)[i] = float_to_half(reals[i]); break;
    case LANNER_BFLOAT16: EACH(i, n) ((uint16_t *)data)[i] = float_to_bfloat(reals[i]); break;
    case LANNER_BOOL: EACH(i, n) ((uint8_t *)data)[i] = integers[i] != 0; break;
    case LANNER_UINT8:
    case LANNER_INT8: EACH(i, n) ((uint8_t *)data)[i] = (uint8_t)integers[i]; break;
    case LANNER_UINT16:
    case LANNER_INT16: EACH(i, n) ((uint16_t *)data)[i] = (uint16_t)integers[i]; break;
    case LANNER_UINT32:
    case LANNER_INT32: EACH(i, n) ((uint32_t *)data)[i] = (uint32_t)integers[i]; break;
    default: EACH(i, n) ((int64_t *)data)[i] = integers[i];
    }
    // clang-format on
}

static bool is_wide(lanner_type type) { return type == LANNER_FLOAT32 || type == LANNER_INT64; }

static bool fills_groups(const mixed_run *run, size_t operand) {
    return run->steps[operand] == 1 && run->count >= GROUP;
}

/* Gives `n` floats or int64s: the input itself where it can, and else `wide`. */
static const void *load(numbers *wide, const mixed_run *run, size_t input, int64_t n) {
    const lanner_type type = run->node->inputs[input]->type;
    const void *data = run->data[input];
    if (run->steps[input] == 0 && type_is_float(type)) {
        const float number = (float)read_real(type, data, 0);
        EACH(i, n) wide->reals[i] = number;
    } else if (run->steps[input] == 0) {
        const int64_t number = read_integer(type, data, 0);
        EACH(i, n) wide->integers[i] = number;
    } else if (fills_groups(run, input)) {
        if (is_wide(type)) return data;
        widen(wide, data, type, n);
    } else {
        numbers staged, *packed = is_wide(type) ? wide : &staged;
        memset(packed, 0, GROUP * sizeof(int64_t));
        move(packed, 1, data, run->steps[input], run->count, lanner_type_size(type));
        if (packed != wide) widen(wide, packed, type, n);
    }
    return wide;
}

static void convert(void *restrict y, const void *restrict x, lanner_type to, int64_t n) {
    if (type_is_float(to)) {
        EACH(i, n)((float *)y)[i] = (float)((const int64_t *)x)[i];
    } else if (to == LANNER_BOOL) {
        EACH(i, n)((int64_t *)y)[i] = ((const float *)x)[i] != 0;
    } else {
        EACH(i, n)((int64_t *)y)[i] = saturate(to, ((const float *)x)[i]);
    }
}

static void compare_reals(uint8_t *restrict y, const float *restrict a, const float *restrict b,
                          binary_function function, int64_t n) {
    if (function == BINARY_EQUAL) EACH(i, n) y[i] = a[i] == b[i];
    else if (function == BINARY_LESS) EACH(i, n) y[i] = a[i] < b[i];
    else EACH(i, n) y[i] = a[i] <= b[i];
}

static void combine_integers(int64_t *restrict y, const int64_t *restrict a,
                             const int64_t *restrict b, binary_function function, lanner_type type,
                             int64_t n) {
    // clang-format off
    switch (function) {
    case BINARY_ADD: EACH(i, n) y[i] = (int64_t)((uint64_t)a[i] + (uint64_t)b[i]); break;
    case BINARY_SUBTRACT: EACH(i, n) y[i] = (int64_t)((uint64_t)a[i] - (uint64_t)b[i]); break;
    case BINARY_MULTIPLY: EACH(i, n) y[i] = (int64_t)((uint64_t)a[i] * (uint64_t)b[i]); break;
    case BINARY_AND: EACH(i, n) y[i] = a[i] & b[i]; break;
    case BINARY_OR: EACH(i, n) y[i] = a[i] | b[i]; break;
    case BINARY_EQUAL: EACH(i, n) y[i] = a[i] == b[i]; break;
    case BINARY_LESS: EACH(i, n) y[i] = a[i] < b[i]; break;
    case BINARY_LESS_OR_EQUAL: EACH(i, n) y[i] = a[i] <= b[i]; break;
    default: for (int64_t i = 0; i < n; i++) y[i] = apply_integer_binary(function, type, a[i], b[i]);
    }
    // clang-format on
}

static void choose(void *restrict y, const int64_t *restrict condition, const void *restrict yes,
                   const void *restrict no, lanner_type type, int64_t n) {
    if (type_is_float(type)) {
        EACH(i, n) {
            const float first = ((const float *)yes)[i], second = ((const float *)no)[i];
            ((float *)y)[i] = condition[i] ? first : second;
        }
    } else {
        EACH(i, n) {
            const int64_t first = ((const int64_t *)yes)[i], second = ((const int64_t *)no)[i];
            ((int64_t *)y)[i] = second ^ (-condition[i] & (first ^ second));
        }
    }
}

static void map_integers(int64_t *restrict y, const int64_t *restrict x,
                         const unary_settings *settings, lanner_type type, int64_t n) {
    const int64_t flip = settings->function == UNARY_NOT;
    if (type == LANNER_BOOL) EACH(i, n) y[i] = x[i] ^ flip;
    else
        for (int64_t i = 0; i < n; i++) y[i] = apply_integer_unary(settings, type, x[i]);
}

/* Writes `n` elements of the output's type. */
static void compute(const node *self, void *output, const void *const *x, int64_t n) {
    const lanner_type from = self->inputs[0]->type, to = self->outputs[0]->type;
    numbers wide;
    void *y = is_wide(to) ? output : &wide;
    if (self->op == &cast_operator && type_is_float(from) == type_is_float(to)) {
        narrow(output, x[0], to, n);
        return;
    }
    if (self->op == &cast_operator) {
        convert(y, x[0], to, n);
    } else if (self->op == &where_operator) {
        choose(y, x[0], x[1], x[2], to, n);
    } else if (self->op == &binary_operator) {
        const binary_function function = ((const binary_settings *)self->settings)->function;
        if (type_is_float(from)) compare_reals(y = output, x[0], x[1], function, n);
        else combine_integers(y, x[0], x[1], function, from, n);
    } else {
        map_integers(y, x[0], self->settings, from, n);
    }
    if (y != output) narrow(output, y, to, n);
}

void KERNEL(compute_mixed)(const mixed_run *run) {
    const node *self = run->node;
    const size_t output = self->input_count;
    const int64_t n = MAX(run->count, GROUP);
    numbers wide[MAX_MIXED_OPERANDS];
    const void *inputs[MAX_MIXED_OPERANDS] = {0};
    for (size_t i = 0; i < output; i++) inputs[i] = load(&wide[i], run, i, n);
    const bool direct = fills_groups(run, output);
    compute(self, direct ? run->data[output] : &wide[output], inputs, n);
    if (!direct)
        move(run->data[output], run->steps[output], &wide[output], 1, run->count,
             lanner_type_size(self->outputs[0]->type));
}
