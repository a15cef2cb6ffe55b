/* ONNX's operators, each a function that translates a node into core operators.
 *
 * A translation runs once the node's inputs have shapes, which is usually when a plan is made. A
 * DIRECT one runs at import instead, so that the loader can fold and pack its weights; it may then
 * look only at the inputs that are constants.
 *
 * Failures stay in the builder (see graph/builder.h), and every helper here is safe to call after
 * one. A translation must stop at a failed expect() before it indexes by what was expected. */
#ifndef LANNER_IMPORT_ONNX_OPERATORS_H
#define LANNER_IMPORT_ONNX_OPERATORS_H

#include "import/compositions.h"
#include "ops/elements.h"
#include "ops/elementwise.h"
#include "ops/layer.h"
#include "ops/movement.h"
#include "ops/reduce.h"

typedef struct {
    const lanner_attribute *items;
    size_t count;
} attribute_list;

typedef struct {
    const int64_t *items; /* NULL if the list is absent */
    size_t count;
} integer_list;

typedef struct {
    value **items;
    size_t count;
} value_list;

typedef struct onnx_operator onnx_operator;

/* One node. */
typedef struct {
    builder *build;
    const onnx_operator *op;
    int opset;
    attribute_list attributes;
    value *const *inputs; /* the required ones are present; ask operand() for the others */
    size_t input_count;
    value **outputs;
    size_t output_count; /* at least 1 */
} onnx_call;

/* Returns the first output, and passes any others to give(). May return NULL after a failure. */
typedef value *translation(const onnx_call *call);

struct onnx_operator {
    operator_record record; /* of the composite node that waits for shapes */
    translation *translate;
    int variant; /* tells apart the operators that share a translation */
    bool direct, variadic, widens;
};

/* A row of a table: OPERATOR("Tile", tile, 2, KNOWN(1)). After the translation come the number of
 * required inputs, and any of the flags below. */
#define OPERATOR(type, function, ...)                                                              \
    {                                                                                              \
        .record.name = (type), .record.expand = expand_translation, .translate = (function),       \
        .record.required_inputs = __VA_ARGS__                                                      \
    }
#define DIRECT .direct = true
#define VARIADIC .variadic = true /* every input is required */
#define WIDENS .widens = true     /* 16-bit floats are computed as float32 and rounded once */
/* The translation reads the contents of these inputs. */
#define KNOWN(index) KNOWN_RANGE(index, index)
#define KNOWN_RANGE(first, last) .record.known_inputs = ((2u << (last)) - (1u << (first)))

#define END_OF_TABLE                                                                               \
    { .translate = NULL }
/* Ends with NULL. */
extern const onnx_operator *const onnx_operator_tables[];

void expand_translation(builder *build, const node *self, value **outputs);
/* Translates the call now or, if it must wait for shapes, emits a composite node. */
void emit_operator(const onnx_call *call);
/* For work that must wait for shapes or contents: these emit it as another operator with the same
 * attributes. The first gives the node's outputs, and the second one value. */
value *continue_as(const onnx_call *call, const onnx_operator *stage, value *const *inputs,
                   size_t count);
value *emit_stage(const onnx_call *call, const onnx_operator *stage, value *const *inputs,
                  size_t count);
/* For a DIRECT translation that finds it needs shapes after all: if some are unknown, emits the
 * composite node and returns true. The translation then returns call->outputs[0]. */
bool deferred(const onnx_call *call);

/* ---- Arguments (arguments.c) ---- */

static inline value *operand(const onnx_call *call, size_t index) {
    return index < call->input_count ? call->inputs[index] : NULL;
}
static inline void give(const onnx_call *call, size_t index, value *result) {
    if (index < call->output_count) call->outputs[index] = result;
}
static inline int64_t item_or(integer_list list, size_t index, int64_t fallback) {
    return index < list.count ? list.items[index] : fallback;
}

/* Records a failure unless the condition holds. Returns whether all is still well. */
PRINTF_LIKE(3) bool expect(const onnx_call *call, bool condition, const char *format, ...);
/* `role` names x in the message: "the grid". An absent x passes. */
bool expect_rank(const onnx_call *call, const value *x, const char *role, int least, int most);
/* Records that a feature is lacking, and returns NULL. */
value *unsupported(const onnx_call *call, const char *feature);

const lanner_attribute *find_attribute(attribute_list attributes, const char *name);
bool has_attribute(const onnx_call *call, const char *name);
int64_t integer_attribute(const onnx_call *call, const char *name, int64_t fallback);
int64_t required_integer(const onnx_call *call, const char *name);
float float_attribute(const onnx_call *call, const char *name, float fallback);
const char *text_attribute(const onnx_call *call, const char *name, const char *fallback);
/* The position of a text attribute among `choices`, "a|b|c". The first is the default. */
int choice_attribute(const onnx_call *call, const char *name, const char *choices);
lanner_type type_attribute(const onnx_call *call, const char *name, lanner_type fallback);
integer_list list_attribute(const onnx_call *call, const char *name);

/* These read KNOWN inputs. */
integer_list list_input(const onnx_call *call, size_t index);
int64_t integer_input(const onnx_call *call, size_t index, int64_t fallback);
double real_input(const onnx_call *call, size_t index, double fallback);
/* The input, or the attribute that older opsets have in its place. */
integer_list list_argument(const onnx_call *call, size_t index, const char *name);

/* Axes count from the end if negative. After a failure they are 0. */
int axis_within(const onnx_call *call, int64_t axis, int rank);
int axis_attribute(const onnx_call *call, int64_t fallback, int rank);
unsigned axis_mask(const onnx_call *call, integer_list axes, int rank);
/* Writes the listed axes, or without a list all of them. Returns how many. */
size_t listed_axes(const onnx_call *call, integer_list axes, int rank, int *result);

/* A list as a shape. The sizes are checked where it is used. */
shape_settings shape_from(const onnx_call *call, integer_list sizes);
/* Sticks at INT64_MAX, which no shape accepts; so does a negative factor. */
static inline int64_t times(int64_t a, int64_t b) {
    int64_t product;
    return a < 0 || b < 0 || __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}
/* size / parts, which must be whole; 1 after a failure. `what` is "channels", say. */
int64_t divide_evenly(const onnx_call *call, int64_t size, int64_t parts, const char *what);

/* From strides, dilations, pads, auto_pad and kernel_shape. */
window window_attributes(const onnx_call *call);
/* The same, and the group. */
convolution_settings convolution_attributes(const onnx_call *call);

/* The activation of this name, with its defaults. Returns how many of alpha and beta it takes. */
int named_activation(const onnx_call *call, const char *name, size_t length,
                     unary_settings *result);

/* ---- Shorthands for emitting (shorthands.c) ---- */

static inline value *unary(const onnx_call *call, unary_function function, value *x) {
    return emit_unary(call->build, function, x);
}
static inline value *binary(const onnx_call *call, binary_function function, value *a, value *b) {
    return emit_binary(call->build, function, a, b);
}
/* These two pass `a` through if `b` is absent. */
static inline value *add(const onnx_call *call, value *a, value *b) {
    return b ? binary(call, BINARY_ADD, a, b) : a;
}
static inline value *multiply(const onnx_call *call, value *a, value *b) {
    return b ? binary(call, BINARY_MULTIPLY, a, b) : a;
}
static inline value *subtract(const onnx_call *call, value *a, value *b) {
    return binary(call, BINARY_SUBTRACT, a, b);
}
static inline value *divide(const onnx_call *call, value *a, value *b) {
    return binary(call, BINARY_DIVIDE, a, b);
}
static inline value *cast(const onnx_call *call, value *x, lanner_type type) {
    return x ? emit_cast(call->build, x, type) : NULL;
}
static inline value *reshape(const onnx_call *call, value *x, int rank, const int64_t *shape) {
    return emit_reshape(call->build, x, rank, shape);
}
static inline value *reshape_like(const onnx_call *call, value *x, const value *model) {
    return reshape(call, x, model->rank, model->shape);
}
static inline value *flatten(const onnx_call *call, value *x) {
    return reshape(call, x, SHAPE((int64_t)x->count));
}
/* A scalar of the type of `model`. */
static inline value *number(const onnx_call *call, const value *model, double x) {
    return scalar_constant(call->build, model->type, x);
}
/* function(x, a scalar) */
static inline value *with_number(const onnx_call *call, binary_function function, value *x,
                                 double b) {
    return emit_with_number(call->build, function, x, b);
}
static inline value *scale_by(const onnx_call *call, value *x, double factor) {
    return factor == 1 ? x : with_number(call, BINARY_MULTIPLY, x, factor);
}

/* permute(call, x, ORDER(0, 2, 1)) */
value *permute(const onnx_call *call, value *x, size_t count, const int64_t *order);
#define ORDER(...) (size_t) SHAPE(__VA_ARGS__)
value *move_axis(const onnx_call *call, value *x, int from, int to);
value *insert_axis(const onnx_call *call, value *x, int axis);
value *remove_axis(const onnx_call *call, value *x, int axis);
/* x as a vector along `axis`, followed by axes of size 1 up to `rank`. */
value *along_axis(const onnx_call *call, value *x, int axis, int rank);
/* Pads one axis with `fill`, or with zero if that is NULL. */
value *pad_axis(const onnx_call *call, value *x, int axis, int64_t before, int64_t after,
                value *fill);
value *matrix_product(const onnx_call *call, value *a, value *b, bool b_is_transposed);

value *integer_constant(const onnx_call *call, int64_t x);
value *filled(const onnx_call *call, lanner_type type, double x, int rank, const int64_t *shape);
/* An int64 vector for the caller to fill through `*items`, which is NULL after any failure. */
value *new_indices(const onnx_call *call, int64_t count, int64_t **items);
/* The int64 vector of start, start + 1... */
value *counting(const onnx_call *call, int64_t start, int64_t count);

#endif
