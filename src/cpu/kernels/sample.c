/* Finds the corners of a vector of points at once, and then blends each point's pixels. */
#include "cpu/kernels/sample.h"

#include "cpu/kernels/math.h"

enum { CORNERS = 4 };

/* The two cells around each position along one axis. One that lies outside is -1. */
typedef struct {
    vi32 cells[2];
    vf32 weights[2];
} neighbours;

INLINE neighbours find_neighbours(const sample_settings *settings, vf32 position, int64_t cells) {
    const float size = (float)cells;
    if (!settings->in_cells)
        position = settings->align_corners
                       ? (position + 1) * ((size - 1) / 2)
                       : vf32_fma(position, vf32_splat(size / 2), vf32_splat((size - 1) / 2));
    if (settings->outside == OUTSIDE_BORDER)
        position = vf32_select(position > 0, vf32_min(vf32_splat(size - 1), position), (vf32){0});
    const vf32 first = vf32_floor(position);
    neighbours found;
    UNROLL
    for (int i = 0; i < 2; i++) {
        const vf32 cell = first + (float)i;
        const vi32 inside = (cell >= 0) & (cell < size);
        found.cells[i] = vi32_from_vf32(vf32_select(inside, cell, vf32_splat(-1)));
        found.weights[i] = vf32_select(inside, 1 - vf32_abs(cell - position), (vf32){0});
    }
    return found;
}

typedef struct {
    int32_t pixels[CORNERS][VF32_LANES]; /* negative outside the image */
    float weights[CORNERS][VF32_LANES];
} corners;

INLINE void find_corners(const sampled_points *work, int64_t first, int64_t count, corners *found) {
    float coordinates[2][VF32_LANES] = {0};
    for (int64_t i = 0; i < count; i++) {
        coordinates[0][i] = work->grid[2 * (first + i)];
        coordinates[1][i] = work->grid[2 * (first + i) + 1];
    }
    const sample_settings *settings = work->settings;
    const neighbours y = find_neighbours(settings, vf32_load(coordinates[!settings->in_cells]),
                                         work->height),
                     x = find_neighbours(settings, vf32_load(coordinates[settings->in_cells]),
                                         work->width);
    UNROLL
    for (int i = 0; i < CORNERS; i++) {
        const vi32 line = y.cells[i / 2], column = x.cells[i % 2];
        vi32_store(found->pixels[i],
                   (line * (int32_t)work->width + column) | (line | column) >> 31);
        vf32_store(found->weights[i], y.weights[i / 2] * x.weights[i % 2]);
    }
}

void KERNEL(sample_bilinear)(const sampled_points *given) {
    const sampled_points work = *given;
    for (int64_t first = 0; first < work.points; first += VF32_LANES) {
        const int64_t count = (int64_t)lanes_at(first, work.points);
        corners found;
        find_corners(&work, first, count, &found);
        for (int64_t point = 0; point < count; point++)
            for (int64_t channel = 0; channel < work.channels; channel += VF32_LANES) {
                const size_t lanes = lanes_at(channel, work.channels);
                vf32 sum = {0};
                UNROLL
                for (int i = 0; i < CORNERS; i++) {
                    const int64_t pixel = found.pixels[i][point], inside = ~pixel >> 63;
                    const float *source =
                        work.image + (pixel & inside) * work.image_pitch + channel;
                    const vf32 x = (vf32)((vi32)vf32_load_partial(source, lanes) & (int32_t)inside);
                    sum = vf32_fma(x, vf32_splat(found.weights[i][point]), sum);
                }
                vf32_store_partial(work.output + (first + point) * work.output_pitch + channel, sum,
                                   lanes);
            }
    }
}
