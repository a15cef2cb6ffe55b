/* Turning nodes into commands. As with the builder, the first failure is kept, and later calls do
 * no harm. */
#ifndef LANNER_VULKAN_LOWERING_H
#define LANNER_VULKAN_LOWERING_H

#include "ops/attention.h"
#include "ops/elementwise.h"
#include "vulkan/program.h"

/* Threads in a workgroup of the shaders that need no larger one. */
#define PLAIN_THREADS 64

typedef struct {
    builder *build;
    vulkan_backend *owner;
    const device_traits *traits;
    gpu_program *code;

    /* By node position. Even phases run on the device and odd ones on the host, in order. */
    size_t *phases;
    /* By value index. */
    view *views;
    bool *leaves;        /* the host or the caller reads it */
    bool *feeds_windows; /* so it is best stored channels-last */

    resident *residents;
    segment *current;
    const node *node;
    size_t first_level, last_level;
    block **blocks; /* of the workspace */
    size_t block_count;
    block spare; /* stands for a block that could not be made */
} lowering;

/* ---- placement.c ---- */

/* Fills `phases`, `leaves` and `feeds_windows`, and returns the number of phases. */
size_t place_nodes(lowering *plan);
/* For a node that was placed on the device. */
void lower_node(lowering *plan, const node *self);

/* ---- tensors.c ---- */

/* Uploads the value if it is not on the device yet. An absent one gives an absent view. */
view device_view(lowering *plan, const value *tensor);
static inline view input_view(lowering *plan, size_t index) {
    return device_view(plan, input_at(plan->node, index));
}
view uploaded_view(lowering *plan, const float *data, int rank, const int64_t *shape);
static inline view scalar_view(lowering *plan, float x) { return uploaded_view(plan, &x, 0, NULL); }

view new_view(lowering *plan, lanner_type type, int rank, const int64_t *shape, bool channels_last);
/* The type in which to store the node's output. */
lanner_type result_type(const lowering *plan);
/* Gives the node's output its view: where possible, its part of the concatenation that reads it. */
view result_view(lowering *plan, bool channels_last);
static inline view set_result(lowering *plan, view result) {
    return plan->views[plan->node->outputs[0]->index] = result;
}

view copied(lowering *plan, view x, bool channels_last);
/* These copy only if they must. */
view reshaped(lowering *plan, view x, int rank, const int64_t *shape);
view made_dense(lowering *plan, view x);
view made_reachable(lowering *plan, view x);
bool is_reachable(const lowering *plan, const view *x);

size_t staging_offset(lowering *plan, const value *tensor);
void download(lowering *plan, const value *tensor);
/* Has the host test the node's inputs before the segment runs. Bit i of `inputs`: it reads input i,
 * which is staged by then, or is a reshaping of a value that is. */
void add_check(lowering *plan, input_test *test, unsigned inputs);

/* ---- commands.c ---- */

/* Constant 0 is the number of threads, and 1 the forms of the operands. */
command new_dispatch(shader_name shader, const char *kernel, int threads);
void add_constant(command *call, int64_t number);
void add_float_constant(command *call, float number);
void add_parameter(command *call, int64_t number);
/* Returns the view's offset within the slot. The shader takes four neighbours at a time along
 * `axis`; -1 if those need not start on a multiple of four. */
int64_t bind_view(lowering *plan, command *call, int slot, const view *x, int axis);
/* False, with nothing added, if it is too large for the device. */
bool add_command(lowering *plan, const command *call);
void fail_too_large(lowering *plan);

/* Gives each block of the workspace an offset, and returns the bytes that they need. */
size_t lay_out_workspace(lowering *plan);

/* ---- strided.c ---- */

/* Operands of one shape for a shader that includes strided.glsl; the first is the output. */
typedef struct {
    command call; /* has the constants from 4 on, and the parameters that follow the operands */
    int count;
    view views[MAX_SLOTS];
    /* An axis of an operand's own that the shader steps along, if its size is not 0. */
    int64_t hidden_size[MAX_SLOTS], hidden_stride[MAX_SLOTS];
    int64_t rows_in_group; /* if not 0, the last axis is a row, and is never merged or split */
    bool single_cells; /* a thread must not take four cells along an axis that slot 2 varies on */
} strided_job;

strided_job new_strided_job(shader_name shader, const char *kernel, int threads);
/* False, with nothing added, if the operands have too many axes for the parameters. */
bool add_strided(lowering *plan, strided_job job);

/* ---- The operators ---- */

/* 0 if no shader has the function. */
int unary_code(unary_function function);
int binary_code(binary_function function);
int integers_code(lanner_type type);
/* The inputs broadcast to the output. */
void add_formula(lowering *plan, view output, const view *inputs, int count,
                 const formula_settings *formula);
void add_copy(lowering *plan, view output, view input);
void add_binary(lowering *plan, binary_function function, view output, view a, view b);
/* Turns the scores in x into attention's weights. */
void add_masked_softmax(lowering *plan, const attention_settings *settings, view output, view x,
                        view mask);

input_test check_indices, check_sampling;
size_t sampling_state_bytes(const node *self);

typedef void node_lowering(lowering *plan);
node_lowering lower_elementwise, lower_reshape, lower_expand, lower_transpose, lower_slice;
node_lowering lower_concat, lower_pad, lower_gather, lower_resample;
node_lowering lower_reduce, lower_softmax, lower_normalize, lower_sampling;
node_lowering lower_convolution, lower_pool, lower_local_response, lower_matmul, lower_attention;

#endif
