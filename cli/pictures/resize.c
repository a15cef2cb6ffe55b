/* Models were trained on Pillow's pixels, so this rounds where Pillow does: weights have 22
 * fraction bits, and the horizontal pass leaves bytes for the vertical one. */
#include "pictures/resize.h"

#include <math.h>
#include <stdlib.h>

enum { FRACTION_BITS = 22 };

/* For each output position, a run of source positions and their weights. */
typedef struct {
    int count, widest;
    int *starts, *lengths, *weights; /* one allocation */
} tap_table;

static double filter_at(picture_filter filter, double distance) {
    const double x = fabs(distance);
    if (filter == FILTER_BILINEAR) return fmax(1 - x, 0);
    if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? -0.5 * (((x - 5) * x + 8) * x - 4) : 0;
}

static tap_table make_taps(int size, resize_span span, picture_filter filter) {
    const double scale = size / span.whole, spread = fmax(scale, 1);
    const double reach = spread * (filter == FILTER_BICUBIC ? 2 : 1);
    tap_table taps = {span.count, (int)fmin(2 * ceil(reach) + 1, size)};
    taps.starts = calloc((size_t)span.count * ((size_t)taps.widest + 2), sizeof(int));
    if (!taps.starts) return taps;
    taps.lengths = taps.starts + span.count;
    taps.weights = taps.lengths + span.count;
    for (int i = 0; i < span.count; i++) {
        const double centre = (span.first + i + 0.5) * scale;
        const int start = (int)fmax(centre - reach + 0.5, 0);
        const int end = (int)fmin(centre + reach + 0.5, size);
        double total = 0;
        for (int x = start; x < end; x++) total += filter_at(filter, (x + 0.5 - centre) / spread);
        int *weights = taps.weights + (size_t)i * (size_t)taps.widest;
        for (int x = start; x < end; x++) {
            const double weight = filter_at(filter, (x + 0.5 - centre) / spread) / total;
            weights[x - start] = (int)lround(weight * (1 << FRACTION_BITS));
        }
        taps.starts[i] = start;
        taps.lengths[i] = end - start;
    }
    return taps;
}

static uint8_t to_byte(int sum) {
    const int level = (sum + (1 << (FRACTION_BITS - 1))) >> FRACTION_BITS;
    return (uint8_t)(level < 0 ? 0 : level > 255 ? 255 : level);
}

static inline void blend_pixel(const bitmap *source, const bitmap *target, const tap_table *taps,
                               int x, int y) {
    const uint8_t *pixel = source->origin + y * source->down + taps->starts[x] * source->right;
    const int *weights = taps->weights + (size_t)x * (size_t)taps->widest;
    uint8_t *result = target->origin + y * target->down + x * target->right;
    const ptrdiff_t step = source->right;
    const int length = taps->lengths[x];
    int red = 0, green = 0, blue = 0;
    if (source->channels == 1) {
        for (int i = 0; i < length; i++) red += weights[i] * pixel[i * step];
    } else {
        for (int i = 0; i < length; i++) {
            red += weights[i] * pixel[i * step];
            green += weights[i] * pixel[i * step + 1];
            blue += weights[i] * pixel[i * step + 2];
        }
        result[1] = to_byte(green);
        result[2] = to_byte(blue);
    }
    result[0] = to_byte(red);
}

/* Resamples from left to right, visiting the source in the order in which it lies in memory. */
static void resample_rows(bitmap source, bitmap target, const tap_table *taps) {
    if (labs(source.right) <= labs(source.down)) {
        for (int y = 0; y < target.height; y++)
            for (int x = 0; x < target.width; x++) blend_pixel(&source, &target, taps, x, y);
    } else {
        for (int x = 0; x < target.width; x++)
            for (int y = 0; y < target.height; y++) blend_pixel(&source, &target, taps, x, y);
    }
}

static bitmap resample(bitmap source, const tap_table *columns, const tap_table *rows) {
    const int top = rows->starts[0], last = rows->count - 1;
    const int needed = rows->starts[last] + rows->lengths[last] - top;
    const bitmap narrowed = create_bitmap(columns->count, needed, source.channels);
    if (!narrowed.memory) return narrowed;
    const bitmap result = create_bitmap(columns->count, rows->count, source.channels);
    if (result.memory) {
        source.origin += top * source.down;
        for (int y = 0; y <= last; y++) rows->starts[y] -= top;
        resample_rows(source, narrowed, columns);
        resample_rows(swap_axes(narrowed), swap_axes(result), rows);
    }
    free(narrowed.memory);
    return result;
}

bitmap resize_bitmap(const bitmap *source, resize_span across, resize_span down,
                     picture_filter filter) {
    const tap_table columns = make_taps(source->width, across, filter);
    const tap_table rows = make_taps(source->height, down, filter);
    const bitmap result =
        columns.starts && rows.starts ? resample(*source, &columns, &rows) : (bitmap){0};
    free(columns.starts);
    free(rows.starts);
    return result;
}
