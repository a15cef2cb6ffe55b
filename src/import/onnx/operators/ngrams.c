/* TfIdfVectorizer over integer tokens: looks each n-gram of a row up in a hash table of the pool.
 */
#include "import/onnx/operators.h"
#include "ops/checks.h"
#include "ops/random.h"

#include <string.h>

typedef struct {
    const int64_t *tokens; /* NULL in an empty slot */
    int64_t length, column;
} ngram;

typedef struct {
    ngram *slots; /* 2^bits, at most a quarter of them full */
    int bits;
    uint64_t factor; /* odd, and made from an address so that no pool can be chosen to collide */
    int64_t shortest, longest, most_skipped, columns;
} count_settings;

/* The slot that has the n-gram, or else the empty one where it belongs. */
INLINE ngram *find_slot(const count_settings *pool, const int64_t *tokens, int64_t step,
                        int64_t length) {
    uint64_t hash = 1;
    for (int64_t i = 0; i < length; i++)
        hash = (hash ^ hash >> 32 ^ (uint64_t)tokens[i * step]) * pool->factor;
    for (hash >>= 64 - pool->bits;; hash = (hash + 1) & (((uint64_t)1 << pool->bits) - 1)) {
        ngram *slot = &pool->slots[hash];
        if (!slot->tokens) return slot;
        int64_t same = 0;
        while (slot->length == length && same < length && slot->tokens[same] == tokens[same * step])
            same++;
        if (same == length) return slot;
    }
}

static lanner_status count_shape(node *self, lanner_error *error) {
    const value *input = self->inputs[0];
    TRY(expect_axis(self, 0, error));
    set_shape(self->outputs[0], LANNER_FLOAT32, input->rank, input->shape);
    self->outputs[0]->shape[input->rank - 1] = ((const count_settings *)self->settings)->columns;
    return LANNER_OK;
}

static void count_in_row(const count_settings *given, const int64_t *tokens, int64_t width,
                         float *counts) {
    const count_settings pool = *given;
    for (int64_t length = pool.shortest; length <= MIN(pool.longest, width); length++) {
        const int64_t skipped = length == 1 ? 0 : MIN(pool.most_skipped, width / (length - 1));
        for (int64_t step = 1; step <= skipped + 1; step++)
            for (int64_t first = 0; first < width - (length - 1) * step; first++) {
                const ngram *slot = find_slot(&pool, tokens + first, step, length);
                if (slot->tokens) counts[slot->column]++;
            }
    }
}

static work_split count_split(const node *self) {
    const value *input = self->inputs[0];
    return (work_split){shape_product(input->shape, 0, input->rank - 1),
                        30 * (double)input->shape[input->rank - 1]};
}

static lanner_status count_reference(const operands *call, lanner_error *error) {
    (void)error;
    const count_settings *settings = call->node->settings;
    const value *input = call->node->inputs[0];
    const int64_t width = input->shape[input->rank - 1];
    for (int64_t row = call->begin; row < call->end; row++) {
        float *counts = (float *)call->outputs[0] + row * settings->columns;
        memset(counts, 0, (size_t)settings->columns * sizeof *counts);
        count_in_row(settings, (const int64_t *)call->inputs[0] + row * width, width, counts);
    }
    return LANNER_OK;
}

static const operator_record count_operator = {.name = "CountNgrams",
                                               .settings_size = sizeof(count_settings),
                                               .required_inputs = 1,
                                               .shape = count_shape,
                                               .reference = count_reference,
                                               .split = count_split};

/* The pool holds all the unigrams, then the bigrams, and so on, from the listed starts. */
static void read_pool(const onnx_call *call, count_settings *settings) {
    const integer_list tokens = list_attribute(call, "pool_int64s"),
                       starts = list_attribute(call, "ngram_counts");
    const integer_list columns = list_attribute(call, "ngram_indexes");
    while ((size_t)1 << ++settings->bits < 4 * columns.count) continue;
    settings->slots = BUILD_NEW(call->build, ngram, (size_t)1 << settings->bits);
    settings->factor = scramble_bits((uintptr_t)settings->slots) | 1;
    size_t count = 0;
    for (size_t i = 0; i < starts.count && build_ok(call->build); i++) {
        const int64_t length = (int64_t)i + 1, end = item_or(starts, i + 1, (int64_t)tokens.count);
        expect(call, starts.items[i] >= 0 && starts.items[i] <= end && end <= (int64_t)tokens.count,
               "expected ngram_counts inside the pool");
        for (int64_t first = starts.items[i]; build_ok(call->build) && first + length <= end;
             first += length) {
            const int64_t column = item_or(columns, count++, -1);
            if (!expect(call, column >= 0 && column < INT32_MAX,
                        "expected an index for each n-gram"))
                return;
            *find_slot(settings, tokens.items + first, 1, length) =
                (ngram){tokens.items + first, length, column};
            settings->columns = MAX(settings->columns, column + 1);
        }
    }
}

static value *vectorize(const onnx_call *call) {
    enum { TF, IDF, TFIDF };
    if (has_attribute(call, "pool_strings")) return unsupported(call, "a pool of strings");
    count_settings settings = {.shortest = MAX(required_integer(call, "min_gram_length"), 1),
                               .longest = required_integer(call, "max_gram_length"),
                               .most_skipped = required_integer(call, "max_skip_count")};
    read_pool(call, &settings);
    value *counts = emit(call->build, &count_operator, &settings,
                         INPUTS(cast(call, call->inputs[0], LANNER_INT64)));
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
