/* lanner_calibrate(): four rounds over the samples find each layer's range, its bounds, its own
 * error, and the error of the whole. */
#include "ops/layer.h"
#include "runtime/calibration/layers.h"
#include "runtime/calibration/observer.h"
#include "runtime/load.h"

#include <string.h>

#define ROUNDS 4
#define USUAL_MOST_ERROR 0.05

typedef struct {
    const char *path;
    lanner_options options;
    const lanner_calibration *job;
    calibration_table table;
    calibration_stage stage;
    size_t done;
    lanner_model *models[2]; /* the second only in the last round */
    error_sums output_errors;
} calibrator;

static table_entry *add_layer(calibrator *self, const node *layer, const char *key) {
    arena *memory = &self->table.memory;
    table_entry *entry = add_entry(&self->table, key);
    if (!entry) return NULL;
    entry->name = arena_text(memory, layer_name(layer), strlen(layer_name(layer)));
    entry->record = ARENA_NEW(memory, layer_record, 1);
    if (!entry->name || !entry->record) return NULL;
    entry->record->stage = &self->stage;
    return entry;
}

static value *watch_layer(builder *build, const node *layer, const char *key, void *context) {
    calibrator *self = context;
    table_entry *entry = find_name(&self->table.by_key, key);
    if (!entry) entry = add_layer(self, layer, key);
    if (!entry) {
        build_check(build, out_of_memory(build->error));
        return NULL;
    }
    if (self->stage == COMPARING && !entry->is_int8) return NULL;
    value *inputs[LAYER_INPUT_COUNT];
    memcpy(inputs, layer->inputs, sizeof inputs);
    if (self->stage != COMPARING)
        inputs[LAYER_INPUT] = observe_input(build, entry->record, inputs[LAYER_INPUT]);
    value *y = emit(build, layer->op, layer->settings, inputs, LAYER_INPUT_COUNT);
    if (self->stage != COMPARING) return y;
    return compare_outputs(build, entry->record, y, emit_calibrated(build, layer, entry));
}

static lanner_status load_variant(calibrator *self, int slot, layer_rewriter *rewrite,
                                  void *context, lanner_error *error) {
    lanner_model_free(self->models[slot]);
    self->models[slot] = NULL;
    return load_rewritten(self->path, &self->options, rewrite, context, &self->models[slot], error);
}

static void compare_results(calibrator *self, const lanner_tensor *expected,
                            const lanner_tensor *found) {
    const size_t count = lanner_tensor_count(expected);
    if (expected->type == LANNER_FLOAT32 && count == lanner_tensor_count(found))
        add_errors(&self->output_errors, expected->data, found->data, count);
}

static lanner_status run_sample(calibrator *self, size_t index, lanner_error *error) {
    const lanner_calibration *job = self->job;
    const lanner_tensor *inputs = NULL;
    size_t input_count = 0, count;
    const lanner_status given = job->sample(job->context, index, &inputs, &input_count);
    if (given != LANNER_OK) return fail(error, given, "it could not be read");
    lanner_outputs(self->models[0], &count);
    arena memory = {0};
    lanner_tensor *outputs = ARENA_NEW(&memory, lanner_tensor, 2 * count + 1);
    if (!outputs) return out_of_memory(error);
    const lanner_run_options polling = {job->cancelled, .context = job->context};
    lanner_status status = LANNER_OK;
    for (size_t i = 0; i < 2 && self->models[i] && status == LANNER_OK; i++)
        status =
            lanner_run(self->models[i], inputs, input_count, outputs + i * count, &polling, error);
    for (size_t i = 0; i < count && self->models[1] && status == LANNER_OK; i++)
        compare_results(self, &outputs[i], &outputs[count + i]);
    for (size_t i = 0; i < 2 * count; i++) lanner_tensor_free(&outputs[i]);
    arena_release(&memory);
    return status;
}

static lanner_status run_round(calibrator *self, lanner_error *error) {
    const lanner_calibration *job = self->job;
    for (size_t i = 0; i < job->sample_count; i++) {
        if (run_sample(self, i, error) != LANNER_OK)
            return prefix_error(error, "sample %zu: ", i + 1);
        if (job->progress && !job->progress(job->context, ++self->done, ROUNDS * job->sample_count))
            return fail(error, LANNER_CANCELLED, "calibration was cancelled");
    }
    return LANNER_OK;
}

static lanner_status find_bounds(calibrator *self, lanner_error *error) {
    TRY(load_variant(self, 0, watch_layer, self, error));
    if (!self->table.count)
        return fail(error, LANNER_INVALID_ARGUMENT,
                    "%.300s has no float convolution or dense layer to quantise", self->path);
    TRY(run_round(self, error));
    for (size_t i = 0; i < self->table.count; i++)
        if (self->table.entries[i]->record->has_infinities)
            return fail(error, LANNER_INVALID_ARGUMENT,
                        "the samples bring NaN or infinity to layer \"%.200s\"",
                        self->table.entries[i]->name);
    self->stage = COUNTING;
    TRY(run_round(self, error));
    for (size_t i = 0; i < self->table.count; i++) {
        table_entry *entry = self->table.entries[i];
        choose_bounds(entry->record, &entry->low, &entry->high);
        /* An input that was only ever zero says nothing of its range. */
        entry->is_int8 = entry->low < entry->high;
    }
    return LANNER_OK;
}

static lanner_status judge_layers(calibrator *self, lanner_error *error) {
    self->stage = COMPARING;
    TRY(load_variant(self, 0, watch_layer, self, error));
    TRY(run_round(self, error));
    const double most = self->job->most_error ? self->job->most_error : USUAL_MOST_ERROR;
    for (size_t i = 0; i < self->table.count; i++) {
        table_entry *entry = self->table.entries[i];
        entry->is_int8 &= relative_error(&entry->record->errors) <= most;
    }
    return LANNER_OK;
}

static lanner_status calibrate(calibrator *self, const char *table, lanner_error *error) {
    const lanner_calibration *job = self->job;
    if (!job || !job->sample_count || !job->sample)
        return fail(error, LANNER_INVALID_ARGUMENT, "calibration needs at least one sample");
    if (!(job->most_error >= 0))
        return fail(error, LANNER_INVALID_ARGUMENT, "expected the most error to be positive");
    TRY(check_replaceable(table, error));
    TRY(find_bounds(self, error));
    TRY(judge_layers(self, error));
    TRY(load_variant(self, 0, NULL, NULL, error));
    TRY(load_variant(self, 1, follow_table, &self->table, error));
    TRY(run_round(self, error));
    TRY(write_table(table, &self->table, error));
    for (size_t i = 0; job->report && i < self->table.count; i++) {
        const table_entry *entry = self->table.entries[i];
        job->report(job->context,
                    &(lanner_layer_report){entry->name, relative_error(&entry->record->errors),
                                           entry->is_int8});
    }
    return LANNER_OK;
}

lanner_status lanner_calibrate(const char *path, const lanner_options *options,
                               const lanner_calibration *job, const char *table,
                               double *output_error, lanner_error *error) {
    lanner_error unwanted;
    calibrator self = {path ? path : "", options ? *options : (lanner_options){0}, job};
    self.options.precision = self.options.device = self.options.calibration = NULL;
    const lanner_status status = calibrate(&self, table ? table : "", error ? error : &unwanted);
    if (output_error) *output_error = relative_error(&self.output_errors);
    lanner_model_free(self.models[0]);
    lanner_model_free(self.models[1]);
    arena_release(&self.table.memory);
    return status;
}
