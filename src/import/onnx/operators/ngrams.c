/* TfIdfVectorizer over integer tokens: looks each n-gram of a row up in the sorted pool. */
#include "import/onnx/operators.h"
#include "ops/checks.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    lanner_type type;
    const void *tokens;
    int64_t first, step, length, column;
} ngram;

static int compare_ngrams(const void *left, const void *right) {
    const ngram *a = left, *b = right;
    if (a->length != b->length) return a->length < b->length ? -1 : 1;
    for (int64_t i = 0; i < a->length; i++) {
        const int64_t x = read_integer(a->type, a->tokens, (size_t)(a->first + i * a->step));
        const int64_t y = read_integer(b->type, b->tokens, (size_t)(b->first + i * b->step));
        if (x != y) return x < y ? -1 : 1;
    }
    return 0;
}

typedef struct {
    ngram *pool;
    size_t pool_size;
    int64_t shortest, longest, most_skipped, columns;
} count_settings;

static lanner_status count_shape(node *self, lanner_error *error) {
    const value *input = self->inputs[0];
    TRY(expect_axis(self, 0, error));
    set_shape(self->outputs[0], LANNER_FLOAT32, input->rank, input->shape);
    self->outputs[0]->shape[input->rank - 1] = ((const count_settings *)self->settings)->columns;
    return LANNER_OK;
}

/* Counts the n-grams of one length and step in the row that starts at `wanted.first`. */
static void count_in_row(const count_settings *settings, ngram wanted, int64_t width,
                         float *counts) {
    for (int64_t left = width - (wanted.length - 1) * wanted.step; left > 0;
         left--, wanted.first++) {
        const ngram *found =
            bsearch(&wanted, settings->pool, settings->pool_size, sizeof wanted, compare_ngrams);
        if (found) counts[found->column]++;
    }
}

static lanner_status count_reference(const operands *call, lanner_error *error) {
    (void)error;
    const count_settings *settings = call->node->settings;
    const value *input = call->node->inputs[0];
    const int64_t width = input->shape[input->rank - 1];
    float *counts = memset(call->outputs[0], 0, value_bytes(call->node->outputs[0]));
    for (int64_t first = 0; first < (int64_t)input->count;
         first += width, counts += settings->columns)
        for (int64_t length = settings->shortest; length <= MIN(settings->longest, width);
             length++) {
            const int64_t skipped =
                length == 1 ? 0 : MIN(settings->most_skipped, width / (length - 1));
            for (int64_t step = 1; step <= skipped + 1; step++)
                count_in_row(settings, (ngram){input->type, call->inputs[0], first, step, length},
                             width, counts);
        }
    return LANNER_OK;
}

static const operator_record count_operator = {.name = "CountNgrams",
                                               .settings_size = sizeof(count_settings),
                                               .required_inputs = 1,
                                               .shape = count_shape,
                                               .reference = count_reference};

/* The pool holds all the unigrams, then the bigrams, and so on, from the listed starts. */
static void read_pool(const onnx_call *call, count_settings *settings) {
    const integer_list tokens = list_attribute(call, "pool_int64s"),
                       starts = list_attribute(call, "ngram_counts");
    const integer_list columns = list_attribute(call, "ngram_indexes");
    settings->pool = BUILD_NEW(call->build, ngram, columns.count);
    for (size_t i = 0; i < starts.count && build_ok(call->build); i++) {
        const int64_t length = (int64_t)i + 1, end = item_or(starts, i + 1, (int64_t)tokens.count);
        expect(call, starts.items[i] >= 0 && starts.items[i] <= end && end <= (int64_t)tokens.count,
               "expected ngram_counts inside the pool");
        for (int64_t first = starts.items[i]; build_ok(call->build) && first + length <= end;
             first += length) {
            const int64_t column = item_or(columns, settings->pool_size, -1);
            if (!expect(call, column >= 0 && column < INT32_MAX,
                        "expected an index for each n-gram"))
                return;
            settings->pool[settings->pool_size++] =
                (ngram){LANNER_INT64, tokens.items, first, 1, length, column};
            settings->columns = MAX(settings->columns, column + 1);
        }
    }
    if (build_ok(call->build))
        qsort(settings->pool, settings->pool_size, sizeof(ngram), compare_ngrams);
}

static value *vectorize(const onnx_call *call) {
    enum { TF, IDF, TFIDF };
    if (has_attribute(call, "pool_strings")) return unsupported(call, "a pool of strings");
    count_settings settings = {.shortest = MAX(required_integer(call, "min_gram_length"), 1),
                               .longest = required_integer(call, "max_gram_length"),
                               .most_skipped = required_integer(call, "max_skip_count")};
    read_pool(call, &settings);
    value *counts = emit(call->build, &count_operator, &settings, call->inputs, 1);
    const int mode = choice_attribute(call, "mode", "TF|IDF|TFIDF");
    if (mode == IDF) counts = unary(call, UNARY_SIGN, counts);
    const lanner_attribute *weights = find_attribute(call->attributes, "weights");
    if (mode == TF || !weights || !weights->floats) return counts;
    return multiply(call, counts,
                    copy_constant(call->build, LANNER_FLOAT32, SHAPE((int64_t)weights->count),
                                  weights->floats));
}

const onnx_operator onnx_ngram_operators[] = {
    OPERATOR("TfIdfVectorizer", vectorize, 1, DIRECT),
    END_OF_TABLE,
};
