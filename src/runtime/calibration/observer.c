/* Gathers the ranges, histograms and errors of layers, and chooses their bounds. */
#include "runtime/calibration/observer.h"

#include "ops/checks.h"

#include <math.h>
#include <string.h>

/* Each bound is tried at so many fractions of the input's extreme. */
#define CANDIDATES 64
/* What a table can hold. */
#define LARGEST_INPUT 1e36f

void add_errors(error_sums *sums, const float *expected, const float *found, size_t count) {
    error_sums total = *sums;
    for (size_t i = 0; i < count; i++) {
        const double difference = (double)found[i] - expected[i];
        total.difference += difference * difference;
        total.size += (double)expected[i] * expected[i];
    }
    *sums = total;
}

double relative_error(const error_sums *sums) {
    return sums->difference == 0 ? 0 : sqrt(sums->difference / sums->size);
}

static void widen_range(layer_record *record, const float *x, size_t count) {
    float low = record->low, high = record->high;
    for (size_t i = 0; i < count; i++) {
        if (!(fabsf(x[i]) < LARGEST_INPUT)) {
            record->has_infinities = true;
            continue;
        }
        low = MIN(x[i], low);
        high = MAX(x[i], high);
    }
    record->low = low, record->high = high;
}

static double bin_width(const layer_record *record) {
    return ((double)record->high - record->low) / HISTOGRAM_BINS;
}

/* Zero lies on every grid, so it has no error to count. */
static void count_inputs(layer_record *record, const float *x, size_t count) {
    const double low = record->low, per_unit = 1 / bin_width(record);
    for (size_t i = 0; i < count; i++) {
        const double place = (x[i] - low) * per_unit;
        if (place >= 0) record->bins[(size_t)MIN(place, HISTOGRAM_BINS - 1)] += x[i] != 0;
    }
}

static lanner_status observer_shape(node *self, lanner_error *error) {
    keep_shape(self);
    return expect_type(self, self->inputs[0], "the input", LANNER_FLOAT32, error);
}

static lanner_status observe(const operands *call, lanner_error *error) {
    (void)error;
    layer_record *record = call->node->settings;
    const size_t count = call->node->outputs[0]->count;
    const float *x = memcpy(call->outputs[0], call->inputs[0], count * sizeof(float));
    if (call->node->input_count > 1) add_errors(&record->errors, x, call->inputs[1], count);
    else if (*record->stage == FINDING_RANGES) widen_range(record, x, count);
    else count_inputs(record, x, count);
    return LANNER_OK;
}

static const operator_record observer_operator = {
    .name = "Observer", .shape = observer_shape, .reference = observe, .never_folds = true};

value *observe_input(builder *build, layer_record *record, value *x) {
    return emit(build, &observer_operator, record, INPUTS(x));
}

value *compare_outputs(builder *build, layer_record *record, value *expected, value *found) {
    return emit(build, &observer_operator, record, INPUTS(expected, found));
}

static double squared_error(const layer_record *record, double low, double high) {
    const double step = (high - low) / 255;
    double total = 0;
    for (int i = 0; i < HISTOGRAM_BINS; i++) {
        const double x = record->low + (i + 0.5) * bin_width(record),
                     clipped = MAX(MAX(low - x, x - high), 0);
        total += (double)record->bins[i] * (clipped * clipped + step * step / 12);
    }
    return total;
}

void choose_bounds(const layer_record *record, float *low, float *high) {
    float bounds[] = {record->low, record->high};
    double least = squared_error(record, bounds[0], bounds[1]);
    for (int side = 1; side >= 0; side--) {
        float tried[] = {bounds[0], bounds[1]};
        const float extreme = bounds[side];
        for (int i = CANDIDATES - 1; i > 0; i--) {
            tried[side] = extreme * (float)i / CANDIDATES;
            const double error = squared_error(record, tried[0], tried[1]);
            if (error < least) bounds[side] = tried[side];
            least = MIN(least, error);
        }
    }
    *low = bounds[0], *high = bounds[1];
}
