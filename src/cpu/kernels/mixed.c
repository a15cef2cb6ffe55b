/* Brings each operand to its working type, computes, and narrows the result. The usual functions
 * have a loop for each of those types; the others go through their scalar definitions. */
#include "cpu/kernels/mixed.h"

#include "cpu/kernels/casts.h"
#include "cpu/kernels/rounding.h"
#include "ops/elements.h"
#include "ops/functions.h"
#include "ops/quantize.h"

/* With a step of 0 there is one group of elements, all alike. */
typedef struct {
    const void *data;
    int64_t step;
} source;

static void *spare_run(const mixed_run *run, size_t number) {
    return (double *)run->scratch + number * MIXED_RUN;
}

INLINE void move_elements(char *target, int64_t to, const char *origin, int64_t from, int64_t count,
                          int64_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(target + i * to * size, origin + i * from * size, (size_t)size);
}

static void move(void *target, int64_t to, const void *origin, int64_t from, int64_t count,
                 size_t size) {
    if (to == 1 && from == 1) memcpy(target, origin, (size_t)count * size);
    else if (size == 1) move_elements(target, to, origin, from, count, 1);
    else if (size == 2) move_elements(target, to, origin, from, count, 2);
    else if (size == 4) move_elements(target, to, origin, from, count, 4);
    else move_elements(target, to, origin, from, count, 8);
}

static void fill_group(void *target, const void *element, size_t size) {
    uint64_t bits = 0;
    move(&bits, 0, element, 0, 1, size);
    for (size_t filled = size; filled < sizeof bits; filled *= 2) bits |= bits << 8 * filled;
    for (int i = 0; i < GROUP; i++) ((uint64_t *)target)[i] = bits;
}

static bool fills_groups(const mixed_run *run, size_t operand) {
    return run->steps[operand] == 1 && run->count >= GROUP;
}

/* Gives the input in the working type `wanted`: its own, or int32 for bytes. A lone input has a
 * step of 1. */
static source load(const mixed_run *run, size_t input, lanner_type wanted, int64_t count) {
    const lanner_type type = run->node->inputs[input]->type;
    void *loaded = spare_run(run, input);
    source x = {run->data[input], run->steps[input] || run->node->input_count == 1};
    if (!fills_groups(run, input)) {
        void *packed = type == wanted ? loaded : spare_run(run, MAX_MIXED_OPERANDS);
        fill_group(packed, x.data, lanner_type_size(type));
        if (x.step) move(packed, 1, x.data, run->steps[input], run->count, lanner_type_size(type));
        x.data = packed;
    }
    if (type == wanted) return x;
    if (type == LANNER_UINT8)
        KERNEL(cast_run)(loaded, wanted, x.data, type, x.step ? count : GROUP);
    else KERNEL(widen_run)(loaded, x.data, type, x.step ? count : GROUP);
    return (source){loaded, x.step};
}

INLINE bool is_real(lanner_type type) { return type == LANNER_FLOAT32 || type == LANNER_FLOAT64; }

INLINE void combine_with(void *restrict y, source a, source b, binary_function function,
                         lanner_type type, int64_t count) {
    EACH(first, lane, count) {
        const int64_t i = first * a.step + lane, j = first * b.step + lane, at = first + lane;
        if (is_real(type)) {
            const double left = real_at(type, a.data, i), right = real_at(type, b.data, j);
            if (function >= BINARY_EQUAL) ((uint8_t *)y)[at] = compare_reals(function, left, right);
            else set_real(type, y, at, simple_binary(function, left, right));
        } else {
            const int64_t left = integer_at(type, a.data, i), right = integer_at(type, b.data, j);
            if (function >= BINARY_EQUAL)
                ((uint8_t *)y)[at] = compare_integers(function, type, left, right);
            else set_integer(type, y, at, simple_integer_binary(function, type, left, right));
        }
    }
}

INLINE bool has_loop(binary_function function, lanner_type type) {
    if (function >= BINARY_EQUAL) return true;
    if (function >= BINARY_AND && function <= BINARY_XOR) return !is_real(type);
    if (function == BINARY_SHIFT_LEFT || function == BINARY_SHIFT_RIGHT)
        return !is_real(type) && type != LANNER_BOOL;
    if (type == LANNER_BOOL || type == LANNER_FLOAT32) return false;
    return function <= BINARY_MIN ||
           (!is_real(type) && (function == BINARY_MODULO || function == BINARY_REMAINDER));
}

INLINE bool combine_type(void *y, source a, source b, binary_function function, lanner_type type,
                         int64_t count) {
    UNROLL
    for (int each = 0; each <= BINARY_LESS_OR_EQUAL; each++)
        if (has_loop(each, type) && each == (int)function) combine_with(y, a, b, each, type, count);
    return has_loop(function, type);
}

static bool combine_quickly(void *restrict y, source a, source b, binary_function function,
                            lanner_type type, int64_t count) {
    switch (type) {
    case LANNER_BOOL: return combine_type(y, a, b, function, LANNER_BOOL, count);
    case LANNER_UINT8: return combine_type(y, a, b, function, LANNER_UINT8, count);
    case LANNER_INT32: return combine_type(y, a, b, function, LANNER_INT32, count);
    case LANNER_INT64: return combine_type(y, a, b, function, LANNER_INT64, count);
    case LANNER_UINT64: return combine_type(y, a, b, function, LANNER_UINT64, count);
    case LANNER_FLOAT32: return combine_type(y, a, b, function, LANNER_FLOAT32, count);
    default: return combine_type(y, a, b, function, LANNER_FLOAT64, count);
    }
}

static void combine(void *y, source a, source b, binary_function function, lanner_type type,
                    int64_t count) {
    if (HAS_RARE_LOOPS && combine_quickly(y, a, b, function, type, MAX(count, GROUP))) return;
    const lanner_type result = function >= BINARY_EQUAL ? LANNER_BOOL : type;
    for (int64_t i = 0; i < count; i++)
        if (is_real(type))
            set_real(result, y, i,
                     apply_binary(function, real_at(type, a.data, i * a.step),
                                  real_at(type, b.data, i * b.step)));
        else
            set_integer(result, y, i,
                        apply_integer_binary(function, type, integer_at(type, a.data, i * a.step),
                                             integer_at(type, b.data, i * b.step)));
}

INLINE void map_with(void *restrict y, const void *restrict x, unary_function function,
                     lanner_type type, int64_t count) {
    EACH(first, lane, count) {
        const int64_t i = first + lane;
        if (is_real(type)) set_real(type, y, i, simple_unary(function, real_at(type, x, i)));
        else set_integer(type, y, i, simple_integer_unary(function, type, integer_at(type, x, i)));
    }
}

INLINE bool map_type(void *y, const void *x, unary_function function, lanner_type type,
                     int64_t count) {
    if (function == UNARY_ABS) map_with(y, x, UNARY_ABS, type, count);
    else if (function == UNARY_NEGATE) map_with(y, x, UNARY_NEGATE, type, count);
    else if (function == UNARY_NOT && !is_real(type)) map_with(y, x, UNARY_NOT, type, count);
    else if (function == UNARY_SIGN && !is_real(type)) map_with(y, x, UNARY_SIGN, type, count);
    else if (function == UNARY_SQRT && is_real(type)) map_with(y, x, UNARY_SQRT, type, count);
    else return false;
    return true;
}

static bool map_quickly(void *restrict y, const void *restrict x, unary_function function,
                        lanner_type type, int64_t count) {
    switch (type) {
    case LANNER_BOOL: return map_type(y, x, function, LANNER_BOOL, count);
    case LANNER_UINT8: return map_type(y, x, function, LANNER_UINT8, count);
    case LANNER_INT32: return map_type(y, x, function, LANNER_INT32, count);
    case LANNER_INT64: return map_type(y, x, function, LANNER_INT64, count);
    case LANNER_FLOAT64: return map_type(y, x, function, LANNER_FLOAT64, count);
    default: return false;
    }
}

/* A function of integers saturates at the ends of `own`, the type that they came from. */
static void map(void *y, const void *x, const unary_settings *settings, lanner_type own,
                int64_t count) {
    const lanner_type type = working_type(own);
    if (HAS_RARE_LOOPS && map_quickly(y, x, settings->function, type, MAX(count, GROUP))) return;
    for (int64_t i = 0; i < count; i++)
        if (is_real(type)) set_real(type, y, i, apply_unary(settings, real_at(type, x, i)));
        else set_integer(type, y, i, apply_integer_unary(settings, own, integer_at(type, x, i)));
}

INLINE void choose_as(void *restrict y, const source *x, lanner_type type, int64_t count) {
    const source condition = x[0], yes = x[1], no = x[2];
    EACH(first, lane, count) {
        const int64_t a = integer_at(type, yes.data, first * yes.step + lane),
                      b = integer_at(type, no.data, first * no.step + lane);
        set_integer(type, y, first + lane,
                    integer_at(LANNER_BOOL, condition.data, first * condition.step + lane) ? a : b);
    }
}

/* Floats are chosen as integers of their size. */
static void choose(void *restrict y, const source *x, size_t size, int64_t count) {
    if (size == 1) choose_as(y, x, LANNER_UINT8, count);
    else if (size == 4) choose_as(y, x, LANNER_INT32, count);
    else choose_as(y, x, LANNER_INT64, count);
}

INLINE vi32 vector_at(source x, int64_t i) { return vi32_load((const float *)x.data + i * x.step); }

/* Quantises by `rounding`, or without one does the reverse. */
static void rescale(float *y, const source *x, const quantize_settings *rounding, int64_t count) {
    const source data = x[QUANTIZED_DATA], scales = x[QUANTIZED_SCALE], zeros = x[QUANTIZED_ZERO];
    const vf32 low = vf32_splat(rounding ? (float)rounding->low : 0),
               high = vf32_splat(rounding ? (float)rounding->high : 0);
    const bool divides = rounding && rounding->rule == DIVIDE_TO_EVEN;
    for (int64_t next = 0; next < count; next += VF32_LANES) {
        const int64_t i = MIN(next, count - VF32_LANES);
        const vi32 number = vector_at(data, i), zero = zeros.data ? vector_at(zeros, i) : (vi32){0};
        const vf32 scale = (vf32)vector_at(scales, i);
        if (!rounding) {
            vf32_store(y + i, vf32_from_vi32(number - zero) * scale);
            continue;
        }
        const vf32 zeros_as_floats = vf32_from_vi32(zero);
        const vector_rounding points = {low - zeros_as_floats, high - zeros_as_floats, zero,
                                        vi32_splat(!divides)};
        vi32_store(y + i,
                   round_to_grid(divides ? (vf32)number / scale : (vf32)number * scale, &points));
    }
}

/* Leaves the result in `y`, in the working type of the output, or else returns where it is. */
static const void *compute(const mixed_run *run, void *y, int64_t count) {
    const node *self = run->node;
    const lanner_type own = self->inputs[0]->type, from = working_type(own),
                      to = self->outputs[0]->type;
    const bool quantizes = self->op == &quantize_operator,
               rescales = quantizes || self->op == &dequantize_operator;
    source x[MAX_MIXED_OPERANDS] = {0};
    for (size_t i = 0; i < self->input_count; i++) {
        const lanner_type type = self->inputs[i] ? working_type(self->inputs[i]->type) : 0;
        if (type)
            x[i] = load(run, i, rescales && type == LANNER_UINT8 ? LANNER_INT32 : type, count);
    }
    if (self->op == &binary_operator) {
        combine(y, x[0], x[1], ((const binary_settings *)self->settings)->function, from,
                run->count);
    } else if (self->op == &where_operator) {
        choose(y, x, lanner_type_size(working_type(to)), count);
    } else if (quantizes && to == LANNER_UINT8) {
        rescale(spare_run(run, MAX_MIXED_OPERANDS), x, self->settings, count);
        KERNEL(cast_run)(y, to, spare_run(run, MAX_MIXED_OPERANDS), LANNER_INT32, count);
    } else if (rescales) {
        rescale(y, x, quantizes ? self->settings : NULL, count);
    } else if (self->op == &unary_operator) {
        map(y, x[0].data, self->settings, own, run->count);
    } else if (from == working_type(to)) {
        return x[0].data;
    } else {
        KERNEL(cast_run)(y, to, x[0].data, from, count);
    }
    return y;
}

void KERNEL(compute_mixed)(const mixed_run *run) {
    const size_t output = run->node->input_count;
    const lanner_type type = run->node->outputs[0]->type;
    const int64_t count = MAX(run->count, GROUP);
    const bool narrows = type != working_type(type), is_direct = fills_groups(run, output);
    void *y = run->data[output];
    const void *result = compute(run, is_direct && !narrows ? y : spare_run(run, output), count);
    if (narrows) {
        void *narrow = is_direct ? y : spare_run(run, MAX_MIXED_OPERANDS);
        KERNEL(narrow_run)(narrow, type, result, count);
        result = narrow;
    }
    if (result != y) move(y, run->steps[output], result, 1, run->count, lanner_type_size(type));
}
