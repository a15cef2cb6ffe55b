/* ncnn's layers that read an image at other positions: resizing, patches and regions. */
#include "import/ncnn/layers.h"

#include "ops/resize.h"

#include <math.h>

enum { NEAREST = 1, BILINEAR, BICUBIC };

/* Of the width for axis 0, and of the height for axis 1. */
static float resize_factor(const layer_call *call, int axis) {
    return key_float(call, 2 - axis, 1);
}

/* Width, then height. Returns whether the factors decide them. */
static bool find_new_size(const layer_call *call, int64_t sizes[MAX_BLOB_RANK]) {
    const value *x = call->inputs[0];
    const char *expression = key_list(call, 9)->text;
    if (expression && *expression) {
        sizes[1] = blob_size(x, 'h');
        evaluate_expressions(call, expression, sizes);
        return false;
    }
    const bool has_reference = key_int(call, 5, 0) && expect_inputs(call, 2);
    const bool has_size = key_int(call, 3, 0) && key_int(call, 4, 0);
    for (int i = 0; i < 2; i++) {
        const float length = x->rank == 2 ? 1 : (float)blob_size(x, "wh"[i]);
        if (has_reference) sizes[i] = blob_size(call->inputs[1], "wh"[i]);
        else if (has_size) sizes[i] = key_int(call, 4 - i, 0);
        else sizes[i] = (int64_t)fminf(fmaxf(length * resize_factor(call, i), 0), 0x1p40f);
    }
    return !has_reference && !has_size;
}

/* The nearest cell is found in float, as ncnn does it, since rounding decides between two. */
static value *resize_axis(const layer_call *call, value *x, int axis, int64_t size, double step) {
    static const resize_kernel kernels[] = {
        [NEAREST] = RESIZE_NEAREST, [BILINEAR] = RESIZE_LINEAR, [BICUBIC] = RESIZE_CUBIC};
    const int64_t kind = key_between(call, 0, 0, NEAREST, BICUBIC), length = x->shape[axis];
    if (kind == BILINEAR && size == length) return x;
    const bool aligns_corners = key_int(call, 6, 0);
    double *positions = new_positions(call->build, size);
    for (int64_t i = 0; positions && i < size; i++) {
        if (kind == NEAREST) positions[i] = (float)i * (float)step;
        else if (aligns_corners)
            positions[i] = (double)i * (double)(length - 1) / (double)MAX(size - 1, 1);
        else positions[i] = ((double)i + 0.5) * step - 0.5;
    }
    const resize_settings settings = {.kernel = kernels[kind], .cubic_coefficient = -0.75};
    return emit_resize_axis(call->build, x, axis, positions, size, &settings);
}

static value *plan_interp(layer_call *call) {
    value *x = call->inputs[0];
    int64_t sizes[MAX_BLOB_RANK] = {0};
    const bool by_factor = find_new_size(call, sizes);
    if (sizes[0] < 1 || (sizes[1] < 1 && x->rank != 3))
        build_fail(call->build, LANNER_INVALID_SHAPE, "cannot resize to %lld by %lld",
                   (long long)sizes[0], (long long)sizes[1]);
    if (!expect_blob_rank(call, x, 1, 3)) return failed_value();
    if (x->rank == 2)
        return emit_expand(call->build, widen_inside(call->build, x, 4),
                           SHAPE(1, x->shape[1], sizes[1], sizes[0]));
    const bool keeps_size =
        sizes[0] == blob_size(x, 'w') && (x->rank == 3 || sizes[1] == blob_size(x, 'h'));
    if (keeps_size && key_int(call, 0, 0) != BICUBIC) return x;
    for (int rank = x->rank, i = rank - 3; i >= 0; i--) {
        const int axis = rank - 1 - i;
        const double step =
            by_factor ? 1.0 / resize_factor(call, i) : (double)x->shape[axis] / (double)sizes[i];
        x = resize_axis(call, x, axis, sizes[i], step);
    }
    return x;
}

static value *load_interp(layer_call *call) {
    call->may_be_vector = false;
    return defer(call, plan_interp, call->inputs, call->input_count);
}

const layer_type ncnn_sampling_layers[] = {
    {"Interp", 1, .load = load_interp},
    {0},
};
