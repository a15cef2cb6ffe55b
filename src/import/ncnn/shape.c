/* ncnn's layers that reshape, reorder or repeat a blob, or pass it on. */
#include "import/ncnn/layers.h"

#include <string.h>

#define NO_BATCH_AXIS 233

static value *load_split(layer_call *call) {
    for (size_t i = 0; i < call->output_count; i++) call->outputs[i] = call->inputs[0];
    return call->inputs[0];
}

static value *load_noop(layer_call *call) {
    if (!expect_inputs(call, call->output_count)) return failed_value();
    for (size_t i = 0; i < call->output_count; i++) call->outputs[i] = call->inputs[i];
    return call->inputs[0];
}

static value *load_memory_data(layer_call *call) {
    int64_t shape[MAX_RANK];
    const int rank = key_blob_shape(call->layer, shape);
    if (rank == LANNER_UNKNOWN)
        return copy_constant(call->build, LANNER_FLOAT32, SHAPE(1, 1), &(float){0});
    return (key_between(call, 21, 1, 0, 1) ? read_bare : read_tagged)(call->weights, rank, shape);
}

static value *plan_flatten(layer_call *call) { return flatten_blob(call->build, call->inputs[0]); }

/* Width first. Returns how many there are. */
static size_t target_sizes(const layer_call *call, int64_t sizes[MAX_SIZES]) {
    const char *expression = key_list(call, 6)->text;
    if (expression && *expression) return evaluate_expressions(call, expression, sizes);
    const bool has_depth = key_int(call, 11, UNSET) != UNSET;
    const int keys[] = {0, 1, has_depth ? 11 : 2, 2};
    size_t count = 0;
    while (count < 3u + has_depth && (sizes[count] = key_int(call, keys[count], UNSET)) != UNSET)
        count++;
    return count;
}

/* With keys 12 and 13, the old and the new shape have a batch axis among their own. */
static int batch_axis(const layer_call *call, int key, int rank) {
    const int64_t axis = key_int(call, key, NO_BATCH_AXIS);
    return axis == NO_BATCH_AXIS ? 0 : tensor_axis(call, axis, rank);
}

static bool places_batch(const layer_call *call) {
    return key_int(call, 12, NO_BATCH_AXIS) != NO_BATCH_AXIS ||
           key_int(call, 13, NO_BATCH_AXIS) != NO_BATCH_AXIS;
}

/* What a size of 0 stands for: the input's of the same name, or with a batch axis the same place.
 */
static int64_t copied_size(const layer_call *call, int axis, int count) {
    const value *x = call->inputs[0];
    if (!places_batch(call)) return blob_size(x, (count >= 4 ? "whdcc" : "whc")[count - axis]);
    const int batch = batch_axis(call, 12, x->rank), source = axis - (batch && axis > batch);
    return axis == batch ? 1 : source < x->rank ? x->shape[source] : 0;
}

static value *plan_reshape(layer_call *call) {
    builder *build = call->build;
    value *x = call->inputs[0];
    int64_t sizes[MAX_SIZES], shape[MAX_RANK] = {1};
    const int count = (int)target_sizes(call, sizes);
    int inferred = 0;
    size_t known = 1;
    for (int axis = 1; axis <= count; axis++) {
        shape[axis] = sizes[count - axis] ? sizes[count - axis] : copied_size(call, axis, count);
        if (shape[axis] == -1 && !inferred) inferred = axis;
        else known = size_product(known, (size_t)shape[axis]);
    }
    if (!count || (inferred && (!known || x->count % known)))
        build_fail(build, LANNER_INVALID_SHAPE, "cannot reshape %s to %s",
                   format_shape(x->rank, x->shape).text, format_shape(count + 1, shape).text);
    else if (inferred) shape[inferred] = (int64_t)(x->count / known);
    const int batch = batch_axis(call, 13, count);
    if (shape[batch] != 1)
        build_fail(build, LANNER_UNSUPPORTED,
                   "splitting an item into a batch of %lld is not supported",
                   (long long)shape[batch]);
    for (int axis = batch; batch && axis < count; axis++) shape[axis] = shape[axis + 1];
    value *y = emit_reshape(build, x, count + !batch, shape);
    expect_blob_rank(call, y, 1, MAX_BLOB_RANK);
    return y;
}

static value *load_reshape(layer_call *call) {
    call->may_be_vector = key_int(call, 1, UNSET) == UNSET || places_batch(call);
    return defer(call, plan_reshape, call->inputs, call->input_count);
}

static value *plan_squeeze(layer_call *call) {
    value *x = call->inputs[0];
    unsigned axes = tensor_axes(call, key_list(call, 3), x->rank - 1);
    for (int i = 0; i < 4 && !key_list(call, 3)->count; i++)
        if (key_int(call, (int[]){0, 1, 11, 2}[i], 0)) axes |= 1u << named_axis(x, "whdc"[i]);
    int64_t shape[MAX_RANK] = {1, 1};
    int rank = 1;
    for (int axis = 1; axis < x->rank; axis++)
        if (!(axes >> axis & 1) || x->shape[axis] != 1) shape[rank++] = x->shape[axis];
    return emit_reshape(call->build, x, MAX(rank, 2), shape);
}

static value *plan_expand_dims(layer_call *call) {
    value *x = call->inputs[0];
    const parameter *list = key_list(call, 3);
    const int added = (int)MIN(list->count, MAX_BLOB_RANK), rank = x->rank + added;
    if (!expect_blob_rank(call, x, 1, MAX_BLOB_RANK - added)) return failed_value();
    const unsigned axes = tensor_axes(call, list, rank - 1);
    int64_t shape[MAX_RANK];
    for (int axis = 0, from = 0; axis < rank; axis++)
        shape[axis] = axes >> axis & 1 || from == x->rank ? 1 : x->shape[from++];
    return emit_reshape(call->build, x, rank, shape);
}

static value *plan_permute(layer_call *call) {
    /* Where the new width, height and so on come from. Lower ranks use the first entries, without
     * the axes that they lack; a 3-D blob calls its channels d here. */
    static const char *const orders[] = {"whdc", "hwdc", "wdhc", "dwhc", "hdwc", "dhwc",
                                         "whcd", "hwcd", "wchd", "cwhd", "hcwd", "chwd",
                                         "wdch", "dwch", "wcdh", "cwdh", "dcwh", "cdwh",
                                         "hdcw", "dhcw", "hcdw", "chdw", "dchw", "cdhw"};
    static const int64_t last_order[] = {0, 0, 1, 5, 23};
    value *x = call->inputs[0];
    const int rank = x->rank - 1;
    if (rank == 1) return x;
    const char *names = orders[key_between(call, 0, 0, 0, last_order[rank])], *plain = orders[0];
    int order[MAX_RANK] = {0};
    for (int i = 0; i < rank; i++) order[rank - i] = rank - (int)(strchr(plain, names[i]) - plain);
    return emit_transpose(call->build, x, order);
}

static value *plan_shuffle_channel(layer_call *call) {
    value *x = call->inputs[0];
    if (!expect_blob_rank(call, x, 3, 4)) return failed_value();
    const int64_t groups = key_positive(call, 0, 1), members = x->shape[1] / groups;
    const bool reversed = key_int(call, 1, 0);
    const int64_t parts[] = {1,
                             reversed ? members : groups,
                             reversed ? groups : members,
                             x->shape[2],
                             x->shape[3],
                             x->shape[4]};
    value *y = emit_reshape(call->build, x, x->rank + 1, parts);
    y = emit_transpose(call->build, y, (int[MAX_RANK]){0, 2, 1, 3, 4, 5});
    return emit_reshape(call->build, y, x->rank, x->shape);
}

static value *plan_pixel_shuffle(layer_call *call) {
    value *x = call->inputs[0];
    if (!expect_blob_rank(call, x, 3, 3)) return failed_value();
    return emit_depth_to_space(call->build, x, key_positive(call, 0, 1), !key_int(call, 1, 0));
}

static value *plan_reorg(layer_call *call) {
    builder *build = call->build;
    value *x = call->inputs[0];
    if (!expect_blob_rank(call, x, 3, 3)) return failed_value();
    const int64_t side = key_positive(call, 0, 1);
    for (int axis = 2; axis < 4; axis++)
        x = emit_slice_axis(build, x, axis, 0, x->shape[axis] / side * side);
    return emit_space_to_depth(build, x, side, !key_int(call, 1, 0));
}

static value *tile_axis(builder *build, value *x, int axis, int64_t times) {
    int64_t repeats[MAX_RANK];
    for (int i = 0; i < MAX_RANK; i++) repeats[i] = i == axis ? times : 1;
    return emit_tile(build, x, repeats);
}

static value *plan_tile(layer_call *call) {
    builder *build = call->build;
    value *x = call->inputs[0];
    const parameter *repeats = key_list(call, 2);
    if (!repeats->count) return tile_axis(build, x, key_axis(call, 0, x), key_positive(call, 1, 1));
    const int count = (int)MIN(repeats->count, MAX_BLOB_RANK);
    /* ncnn gives a 3-D blob its fourth axis as a depth, not in front. */
    if (x->rank == 4 && count == 4)
        x = emit_reshape(build, x, SHAPE(1, x->shape[1], 1, x->shape[2], x->shape[3]));
    x = widen_outside(build, x, count + 1);
    for (int i = 0; i < count; i++) x = tile_axis(build, x, x->rank - count + i, repeats->items[i]);
    return x;
}

static value *plan_flip(layer_call *call) {
    value *x = call->inputs[0];
    return emit_reverse(call->build, x, tensor_axes(call, key_list(call, 0), x->rank - 1));
}

const layer_type ncnn_shape_layers[] = {
    {"ExpandDims", 1, .plan = plan_expand_dims},
    {"Flatten", 1, .plan = plan_flatten, .flattens = true},
    {"Flip", 1, .plan = plan_flip},
    {"MemoryData", 0, .load = load_memory_data},
    {"Noop", 1, .load = load_noop},
    {"Permute", 1, .plan = plan_permute},
    {"PixelShuffle", 1, .plan = plan_pixel_shuffle},
    {"Reorg", 1, .plan = plan_reorg},
    {"Reshape", 1, .load = load_reshape},
    {"ShuffleChannel", 1, .plan = plan_shuffle_channel},
    {"Split", 1, .load = load_split},
    {"Squeeze", 1, .plan = plan_squeeze, .flattens = true},
    {"Tile", 1, .plan = plan_tile},
    {0},
};
