/* Reading and writing operands, four neighbours at a time. Positions count elements from the start
 * of the slot's binding. Slot 0 is the output. */
#extension GL_EXT_control_flow_attributes : require
#ifdef HALF
#extension GL_EXT_shader_16bit_storage : require
#endif

#include "codes.h"

layout(local_size_x_id = 0) in;
layout(constant_id = 0) const int THREADS = 1;
layout(constant_id = 1) const int FORMS = 0;

#define HAS(slot, form) ((FORMS & ((form) << (FORM_BITS * (slot)))) != 0)
#define INFINITY uintBitsToFloat(0x7f800000u)

#define ARRAY(slot, access, type, name)                                                            \
    layout(binding = slot) access buffer name##_block { type name[]; };

/* Half storage needs a feature of the device, so only one build of a shader may mention it. */
#ifdef HALF
#define IF_HALF(code) code
#else
#define IF_HALF(code)
#endif

/* Defines name_one(at), and name_four(at, step, count) whose lanes from `count` on are junk. */
#define READABLE(slot, name)                                                                       \
    ARRAY(slot, readonly, float, name##_floats)                                                    \
    ARRAY(slot, readonly, vec4, name##_vectors)                                                    \
    IF_HALF(ARRAY(slot, readonly, float16_t, name##_halves))                                       \
    IF_HALF(ARRAY(slot, readonly, f16vec4, name##_half_vectors))                                   \
    float name##_one(int at) {                                                                     \
        IF_HALF(if (HAS(slot, FORM_HALF)) return float(name##_halves[at]);)                        \
        return name##_floats[at];                                                                  \
    }                                                                                              \
    vec4 name##_four(int at, int step, int count) {                                                \
        if (HAS(slot, FORM_SPLAT)) return vec4(name##_one(at));                                    \
        if (HAS(slot, FORM_VECTOR)) {                                                              \
            IF_HALF(if (HAS(slot, FORM_HALF)) return vec4(name##_half_vectors[at >> 2]);)          \
            return name##_vectors[at >> 2];                                                        \
        }                                                                                          \
        vec4 lanes;                                                                                \
        [[unroll]] for (int i = 0; i < 4; i++)                                                     \
            lanes[i] = name##_one(at + min(i, count - 1) * step);                                  \
        return lanes;                                                                              \
    }

ARRAY(0, writeonly, float, result_floats)
ARRAY(0, writeonly, vec4, result_vectors)
#ifdef HALF
ARRAY(0, writeonly, float16_t, result_halves)
ARRAY(0, writeonly, f16vec4, result_half_vectors)

/* Finite numbers stay finite: attention masks of -3e38 would otherwise breed NaN. */
vec4 within_half(vec4 x) {
    const vec4 size = abs(x);
    return mix(x, mix(sign(x) * 65504.0, x, isinf(x)), greaterThan(size, vec4(65504.0)));
}
#endif

void store_one(int at, float x) {
    IF_HALF(if (HAS(0, FORM_HALF)) result_halves[at] = float16_t(within_half(vec4(x)).x); else)
    result_floats[at] = x;
}

void store_four(int at, int step, int count, vec4 x) {
    if (HAS(0, FORM_VECTOR) && (!HAS(0, FORM_RAGGED) || count >= 4)) {
        IF_HALF(if (HAS(0, FORM_HALF)) result_half_vectors[at >> 2] = f16vec4(within_half(x)); else)
        result_vectors[at >> 2] = x;
    } else {
        [[unroll]] for (int i = 0; i < 4; i++)
            if (i < count) store_one(at + i * step, x[i]);
    }
}
