/* Attention as a step whose rows are queries and whose columns are heads. */
#include "cpu/kernels/attention.h"

#include "cpu/steps/steps.h"
#include "ops/movement.h"

enum { BATCH, SEQUENCE, HEAD, DEPTH };
#define OUTPUT ATTENTION_INPUT_COUNT

typedef struct {
    attention_kernel *kernel;
    attention_head head;
    int64_t queries, heads_per_key;
    int64_t item_strides[OUTPUT + 1], head_strides[OUTPUT + 1];
} attention_step;

static float *start_of(const task *work, int index, int64_t item, int64_t head) {
    const attention_step *self = work->settings;
    return (float *)work->data[index] + item * self->item_strides[index] +
           head * self->head_strides[index];
}

static lanner_status run_attention(const task *work) {
    const attention_step *self = work->settings;
    attention_head head = self->head;
    head.scratch = work->scratch;
    for (int64_t row = work->rows.begin; row < work->rows.end; row += head.query_count) {
        const int64_t item = row / self->queries, first = row % self->queries;
        head.first_query = first;
        head.query_count = MIN(self->queries - first, work->rows.end - row);
        for (int64_t i = work->columns.begin; i < work->columns.end; i++) {
            head.queries = start_of(work, ATTENTION_QUERIES, item, i) + first * head.query_pitch;
            head.keys = start_of(work, ATTENTION_KEYS, item, i / self->heads_per_key);
            head.values = start_of(work, ATTENTION_VALUES, item, i / self->heads_per_key);
            head.output = start_of(work, OUTPUT, item, i) + first * head.output_pitch;
            if (work->data[ATTENTION_MASK])
                head.mask = start_of(work, ATTENTION_MASK, item, i) + first * head.mask_pitch;
            const int64_t next = (i + 1) / self->heads_per_key;
            const bool moves_on = i + 1 < work->columns.end && next != i / self->heads_per_key;
            head.next_keys = moves_on ? start_of(work, ATTENTION_KEYS, item, next) : NULL;
            head.next_values = moves_on ? start_of(work, ATTENTION_VALUES, item, next) : NULL;
            self->kernel(&head);
        }
    }
    return LANNER_OK;
}

/* A mask may have to be spread along its rows, which have `length` elements. */
static view with_contiguous_rows(lowering *lower, const value *tensor, int64_t length) {
    view source = view_of(lower, tensor);
    const int rank = MAX(source.rank, 1);
    int64_t shape[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = axis + 1 < rank ? source.shape[axis] : length;
    source = broadcast(&source, rank, shape);
    if (length == 1 || source.strides[rank - 1] == 1) return source;
    const view copy = temporary(lower, sizeof(float), rank, shape, plain_order(), true);
    copy_view(lower, &copy, &source);
    return copy;
}

static void describe_heads(attention_step *self, const view *views) {
    attention_head *head = &self->head;
    self->queries = views[OUTPUT].shape[SEQUENCE];
    self->heads_per_key = views[OUTPUT].shape[HEAD] / views[ATTENTION_KEYS].shape[HEAD];
    for (int i = 0; i <= OUTPUT; i++) {
        self->item_strides[i] = views[i].strides[BATCH];
        self->head_strides[i] = views[i].strides[HEAD];
    }
    head->key_count = views[ATTENTION_KEYS].shape[SEQUENCE];
    head->depth = views[ATTENTION_KEYS].shape[DEPTH];
    head->value_depth = views[OUTPUT].shape[DEPTH];
    head->query_pitch = views[ATTENTION_QUERIES].strides[SEQUENCE];
    head->key_pitch = views[ATTENTION_KEYS].strides[SEQUENCE];
    head->value_pitch = views[ATTENTION_VALUES].strides[SEQUENCE];
    head->mask_pitch = self->queries > 1 ? views[ATTENTION_MASK].strides[SEQUENCE] : 0;
    head->output_pitch = views[OUTPUT].strides[SEQUENCE];
}

bool attention_steps(lowering *lower, const node *self) {
    /* Exported graphs keep the heads of a token together, before and after. */
    static const axis_order by_token = {{0, 2, 1, 3}};
    const value *output = self->outputs[0], *keys = self->inputs[ATTENTION_KEYS];
    const value *mask = self->inputs[ATTENTION_MASK];
    if (output->type != LANNER_FLOAT32 || !keys->count) return false;
    const int64_t *shape = output->shape, key_count = keys->shape[2];
    view views[OUTPUT + 1] = {0};
    for (int i = 0; i < OUTPUT; i++)
        if (self->inputs[i])
            views[i] =
                with_contiguous_rows(lower, self->inputs[i],
                                     i == ATTENTION_MASK ? key_count : self->inputs[i]->shape[3]);
    if (mask)
        views[ATTENTION_MASK] =
            broadcast(&views[ATTENTION_MASK], SHAPE(shape[0], shape[1], shape[2], key_count));
    /* Left unpadded, so that a token's heads can be reshaped into one axis. */
    views[OUTPUT] = ordered_output(lower, output, by_token, false);
    for (int i = 0; i <= OUTPUT; i++)
        if (views[i].buffer) views[i] = permuted(&views[i], by_token);

    attention_step *settings = BUILD_NEW(lower->build, attention_step, 1);
    step *added =
        add_step(lower, "attention", run_attention, settings, shape[0] * shape[2], OUTPUT + 1);
    if (!added) return true;
    settings->kernel = PICK(attend_head, lower->target->isa);
    settings->head.settings = self->settings;
    describe_heads(settings, views);
    const row_map *own_item = keep_map(lower, (row_map){1, key_count, 1, shape[2], 1, 1, 0, 0});
    added->operands[ATTENTION_QUERIES] = read_rows(lower, &views[ATTENTION_QUERIES], 2, NULL);
    for (int i = ATTENTION_KEYS; i <= ATTENTION_VALUES; i++)
        added->operands[i] = read_rows(lower, &views[i], 2, own_item);
    if (mask) added->operands[ATTENTION_MASK] = read_all(&views[ATTENTION_MASK]);
    added->operands[OUTPUT] = write_rows(lower, &views[OUTPUT], 2);
    added->columns = shape[1];
    const bool few = has_few_queries(shape[2], lower->target->lanes);
    added->quantum = few ? 1 : lower->target->lanes;
    const double cycles = (double)(keys->shape[3] + shape[3]) / 2 + 10;
    added->cell_cost = vector_cost(lower, key_count, few ? 4 * cycles : cycles) + 20;
    added->scratch_bytes =
        (size_t)(attention_scratch_rows(keys->shape[3], shape[3]) * lower->target->panel_columns) *
        sizeof(float);
    return true;
}
