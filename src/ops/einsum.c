/* Lowers an Einstein summation to transposes, sums and matrix products, from left to right. */
#include "ops/einsum.h"

#include "ops/layer.h"
#include "ops/movement.h"
#include "ops/reduce.h"

#include <string.h>

/* Axes are labelled from 0: those of an ellipsis, aligned at their end, then A to Z and a to z. */
#define FIRST_LETTER MAX_RANK
#define LABEL_COUNT (FIRST_LETTER + 52)
typedef uint64_t label_set;

typedef struct {
    value *tensor;
    int rank, labels[MAX_RANK];
} term;

typedef struct {
    builder *build;
    const char *equation;
    int64_t sizes[LABEL_COUNT];
    size_t uses[LABEL_COUNT];
    int ellipsis_rank;
} summation;

static bool refuse(const summation *sum, const char *problem) {
    build_fail(sum->build, LANNER_INVALID_SHAPE, "the equation \"%.200s\" %s", sum->equation,
               problem);
    return false;
}

static int letter_label(char c) {
    if (c >= 'A' && c <= 'Z') return FIRST_LETTER + c - 'A';
    return c >= 'a' && c <= 'z' ? FIRST_LETTER + 26 + c - 'a' : -1;
}

static label_set labels_of(const term *operand) {
    label_set set = 0;
    for (int axis = 0; axis < operand->rank; axis++) set |= (label_set)1 << operand->labels[axis];
    return set;
}

static bool add_label(const summation *sum, term *operand, int label) {
    if (operand->rank == MAX_RANK) return refuse(sum, "needs a tensor with too many axes");
    operand->labels[operand->rank++] = label;
    return true;
}

/* Reads the labels in `length` characters, where an ellipsis stands for `hidden` axes. */
static bool read_labels(const summation *sum, const char *text, size_t length, int hidden,
                        term *operand) {
    for (size_t i = 0; i < length && build_ok(sum->build); i++) {
        if (letter_label(text[i]) >= 0) add_label(sum, operand, letter_label(text[i]));
        else if (strncmp(text + i, "...", 3) == 0) {
            for (; hidden > 0; hidden--) add_label(sum, operand, FIRST_LETTER - hidden);
            i += 2;
        } else if (text[i] != ' ') refuse(sum, "is malformed");
    }
    return build_ok(sum->build);
}

static bool read_operand(summation *sum, const char *text, size_t length, term *operand) {
    const value *x = operand->tensor;
    int hidden = x->rank;
    for (size_t i = 0; i < length && hidden > 0; i++) hidden -= letter_label(text[i]) >= 0;
    if (!read_labels(sum, text, length, hidden, operand)) return false;
    if (operand->rank != x->rank) return refuse(sum, "does not fit the ranks of the inputs");
    sum->ellipsis_rank = MAX(sum->ellipsis_rank, hidden);
    for (int axis = 0; axis < x->rank; axis++) {
        int64_t *size = &sum->sizes[operand->labels[axis]];
        if (!sum->uses[operand->labels[axis]]++ || *size == 1) *size = x->shape[axis];
        if (x->shape[axis] != *size && x->shape[axis] != 1)
            return refuse(sum, "gives one label to axes of different sizes");
    }
    return true;
}

/* Without an arrow, the result has the letters that stand once, in alphabetical order. */
static bool read_result(const summation *sum, const char *text, term *result) {
    if (*text && strncmp(text, "->", 2) != 0)
        return refuse(sum, "has more terms than there are inputs");
    if (*text) read_labels(sum, text + 2, strlen(text + 2), sum->ellipsis_rank, result);
    for (int label = FIRST_LETTER - sum->ellipsis_rank; !*text && label < LABEL_COUNT; label++)
        if (label < FIRST_LETTER || sum->uses[label] == 1) add_label(sum, result, label);
    for (int axis = 0; axis < result->rank; axis++)
        if (!sum->uses[result->labels[axis]]) return refuse(sum, "has a label only in its result");
    if (__builtin_popcountll(labels_of(result)) != result->rank)
        return refuse(sum, "repeats a label in its result");
    return build_ok(sum->build);
}

static value *shaped_by_labels(const summation *sum, const term *operand) {
    int64_t shape[MAX_RANK];
    for (int axis = 0; axis < operand->rank; axis++)
        shape[axis] = sum->sizes[operand->labels[axis]];
    return emit_reshape(sum->build, operand->tensor, operand->rank, shape);
}

/* Drops the axes that are broadcast, and takes the diagonal of those that share a label. */
static term simplify(const summation *sum, term operand) {
    term kept = {operand.tensor};
    for (int axis = 0; axis < operand.rank; axis++)
        if (operand.tensor->shape[axis] == sum->sizes[operand.labels[axis]])
            kept.labels[kept.rank++] = operand.labels[axis];
    kept.tensor = shaped_by_labels(sum, &kept);
    for (int label = 0; label < LABEL_COUNT && __builtin_popcountll(labels_of(&kept)) < kept.rank;
         label++) {
        term moved = {0};
        int order[MAX_RANK], next = 0;
        int64_t step = 0, rest = 1, cube = 1;
        for (int axis = 0; axis < kept.rank; axis++)
            if (kept.labels[axis] != label) {
                order[next++] = axis;
                rest *= sum->sizes[moved.labels[moved.rank++] = kept.labels[axis]];
            }
        if (kept.rank - moved.rank < 2) continue;
        for (int axis = 0; axis < kept.rank; axis++)
            if (kept.labels[axis] == label)
                order[next++] = axis, step += cube, cube *= sum->sizes[label];
        value *rows = emit_reshape(sum->build, emit_transpose(sum->build, kept.tensor, order),
                                   SHAPE(rest, cube));
        moved.tensor = emit_slice(sum->build, rows,
                                  &(slice_settings){{0}, {1, step}, {rest, sum->sizes[label]}});
        moved.labels[moved.rank++] = label;
        moved.tensor = shaped_by_labels(sum, &moved);
        kept = moved;
    }
    return kept;
}

/* The labels of a set, in the order in which they stand in a term. */
static term select_labels(const term *operand, label_set set) {
    term chosen = {0};
    for (int axis = 0; axis < operand->rank; axis++)
        if (set >> operand->labels[axis] & 1) chosen.labels[chosen.rank++] = operand->labels[axis];
    return chosen;
}

static term sum_all_but(const summation *sum, term operand, label_set needed) {
    unsigned axes = 0;
    for (int axis = 0; axis < operand.rank; axis++)
        axes |= (unsigned)!(needed >> operand.labels[axis] & 1) << axis;
    term kept = select_labels(&operand, needed);
    kept.tensor = emit_reduce(sum->build, REDUCE_SUM, operand.tensor, axes, false);
    return kept;
}

/* Puts the axes in the order of the groups, which together hold each of them once, and makes one
 * axis of each group. */
static value *arrange(const summation *sum, const term *operand, const term *groups, int count) {
    int order[MAX_RANK] = {0}, next = 0;
    int64_t shape[MAX_RANK];
    for (int group = 0; group < count; group++) {
        shape[group] = 1;
        for (int i = 0; i < groups[group].rank; i++, next++) {
            while (operand->labels[order[next]] != groups[group].labels[i]) order[next]++;
            shape[group] *= sum->sizes[groups[group].labels[i]];
        }
    }
    return emit_reshape(sum->build, emit_transpose(sum->build, operand->tensor, order), count,
                        shape);
}

static term contract(const summation *sum, term a, term b, label_set needed) {
    a = sum_all_but(sum, a, needed | labels_of(&b));
    b = sum_all_but(sum, b, needed | labels_of(&a));
    const label_set shared = labels_of(&a) & labels_of(&b);
    const term batch = select_labels(&a, shared & needed),
               depth = select_labels(&a, shared & ~needed);
    const term rows = select_labels(&a, ~shared), columns = select_labels(&b, ~shared);
    const bool transposed = b.rank && !(needed >> b.labels[b.rank - 1] & 1);
    value *left = arrange(sum, &a, (term[]){batch, rows, depth}, 3);
    value *right = arrange(
        sum, &b, (term[]){batch, transposed ? columns : depth, transposed ? depth : columns}, 3);
    term product = batch;
    for (int i = 0; i < rows.rank; i++) add_label(sum, &product, rows.labels[i]);
    for (int i = 0; i < columns.rank; i++) add_label(sum, &product, columns.labels[i]);
    if (depth.rank)
        product.tensor =
            emit(sum->build, &matmul_operator, &(matmul_settings){.transposed_weights = transposed},
                 INPUTS(left, right));
    else product.tensor = emit_binary(sum->build, BINARY_MULTIPLY, left, right);
    product.tensor = shaped_by_labels(sum, &product);
    return product;
}

static void expand_einsum(builder *build, const node *self, value **outputs) {
    summation sum = {build, self->settings};
    const size_t count = self->input_count;
    term *terms = BUILD_NEW(build, term, count), result = {0};
    label_set *needed = BUILD_NEW(build, label_set, count); /* after each input */
    const char *text = sum.equation;
    for (size_t i = 0; needed && i < count; i++) {
        if ((i && *text++ != ',') || !self->inputs[i])
            refuse(&sum, "does not have a term for each input");
        if (!build_ok(build)) return;
        const size_t length = strcspn(text, ",-");
        terms[i].tensor = self->inputs[i];
        read_operand(&sum, text, length, &terms[i]);
        text += length;
    }
    if (!build_ok(build) || !read_result(&sum, text, &result)) return;
    label_set later = labels_of(&result);
    for (size_t i = count; i-- > 0; later |= labels_of(&terms[i])) {
        terms[i] = simplify(&sum, terms[i]);
        needed[i] = later;
    }
    term total = sum_all_but(&sum, terms[0], needed[0]);
    for (size_t i = 1; i < count && build_ok(build); i++)
        total = contract(&sum, total, terms[i], needed[i]);
    if (!build_ok(build)) return;
    term axes[MAX_RANK];
    for (int axis = 0; axis < result.rank; axis++)
        axes[axis] = (term){.rank = 1, .labels = {result.labels[axis]}};
    outputs[0] = arrange(&sum, &total, axes, result.rank);
}

static const operator_record einsum_operator = {
    .name = "Einsum", .required_inputs = 1, .expand = expand_einsum};

value *emit_einsum(builder *build, const char *equation, value *const *inputs, size_t count) {
    return emit(build, &einsum_operator, equation, inputs, count);
}
