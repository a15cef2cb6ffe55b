/* Chooses the tiles of a product. Large tiles do more arithmetic for each load, and small ones make
 * more threads; so each choice is the largest that still fills the device. */
#include "vulkan/sliding.h"

#define VEC4_BYTES 16

/* Of each of `batches` products; quads count four columns. */
typedef struct {
    int64_t rows, quads, channels, batches;
} product_sizes;

/* As product.comp has them. */
typedef struct {
    int rows, columns, row_threads, column_threads, slices;
    bool staged;
} tile;

static product_sizes measure_product(const sliding_job *job) {
    const int64_t *shape = job->result.shape, lines = shape[0] * shape[2];
    return (product_sizes){job->batched ? shape[3] : lines * shape[3],
                           divide_up(shape[1] / job->groups, 4), job->weights.shape[1],
                           job->batched ? lines : job->groups};
}

/* The least power of two that is at least `size`, up to `most`. */
static int covering(int64_t size, int most) {
    int power = 1;
    while (power < size && power < most) power *= 2;
    return power;
}

static int64_t busy_threads(const product_sizes *sizes, const tile *choice) {
    return divide_up(sizes->rows, choice->rows) * divide_up(sizes->quads, choice->columns) *
           sizes->batches * choice->slices;
}

static size_t staged_bytes(const tile *choice) {
    const int row_cells = choice->rows * choice->row_threads * (STAGED_QUADS + 1);
    return (size_t)(row_cells + 4 * STAGED_QUADS * choice->columns * choice->column_threads) *
           VEC4_BYTES;
}

/* From 64 by 64 cells up to 128 by 128, with 4 by 4 up to 8 by 8 of them in each thread. */
static bool choose_staged(const device_traits *traits, const product_sizes *sizes, tile *choice) {
    const int column_threads = sizes->quads % 16 && sizes->quads < 48 ? 8 : 16;
    *choice = (tile){4, 1, traits->threads / column_threads, column_threads, 1, true};
    if (sizes->rows < 48 || sizes->quads < 6 ||
        4 * busy_threads(sizes, choice) < traits->filling_threads)
        return false;
    for (int step = 0; step < 2; step++) {
        tile larger = *choice;
        if (step == 0 && sizes->rows >= 24 * choice->row_threads) larger.rows = 8;
        if (step == 1 && sizes->quads % (2 * column_threads) == 0) larger.columns = 2;
        if (busy_threads(sizes, &larger) >= traits->filling_threads &&
            staged_bytes(&larger) <= traits->shared_bytes)
            *choice = larger;
    }
    return true;
}

static tile choose_direct(const device_traits *traits, const product_sizes *sizes) {
    tile choice = {covering(sizes->rows, 4), 1, 1, covering(sizes->quads, 8), 1};
    if (traits->style == TILING_MOBILE && sizes->quads % 16 == 0 &&
        busy_threads(sizes, &choice) >= 2 * traits->filling_threads)
        choice.columns = 2;
    /* Each slice keeps at least two quads of channels. */
    while (busy_threads(sizes, &choice) < traits->filling_threads &&
           16 * choice.slices <= sizes->channels &&
           2 * choice.slices * choice.column_threads <= traits->threads)
        choice.slices *= 2;
    choice.row_threads = MAX(PLAIN_THREADS / (choice.column_threads * choice.slices), 1);
    return choice;
}

/* A workgroup is one vector of the CPU, and each lane has up to 8 by 8 cells. */
static tile choose_software(const product_sizes *sizes) {
    const int lanes = 8, row_threads = covering(divide_up(sizes->rows, 8), lanes);
    const int column_threads = lanes / row_threads;
    return (tile){covering(divide_up(sizes->rows, row_threads), 8),
                  covering(divide_up(sizes->quads, column_threads), 2), row_threads, column_threads,
                  1};
}

bool uses_matrices(const lowering *plan, const sliding_job *job) {
    const product_sizes sizes = measure_product(job);
    /* Floats from the caller might not fit in halves, which a product of them rounds to. */
    return plan->traits->matrix[0] && plan->traits->style != TILING_SOFTWARE &&
           job->source.type == LANNER_FLOAT16 && job->weights.type == LANNER_FLOAT16 &&
           sizes.rows >= 32 && sizes.quads >= 8 && sizes.channels >= 16;
}

static command tiled_dispatch(lowering *plan, const sliding_job *job, shader_name shader,
                              const char *kernel, int threads, int tile_rows, int tile_quads) {
    const product_sizes sizes = measure_product(job);
    command call = sliding_dispatch(plan, job, shader, kernel, threads);
    add_constant(&call, job->batched);
    add_constant(&call, sizes.channels < 4 ? sizes.channels : 4 + (sizes.channels % 4 != 0));
    call.groups[0] = divide_up(sizes.rows, tile_rows);
    call.groups[1] = divide_up(sizes.quads, tile_quads);
    call.groups[2] = sizes.batches;
    return call;
}

/* Four subgroups, on a tile of 32 by 32 cells up to 128 by 64. */
static command cooperative_dispatch(lowering *plan, const sliding_job *job) {
    const device_traits *traits = plan->traits;
    const product_sizes sizes = measure_product(job);
    const int *matrix = traits->matrix, threads = 4 * traits->subgroup_size;
    const int64_t cells = sizes.rows * 4 * sizes.quads * sizes.batches;
    const int64_t spare = cells * threads / traits->filling_threads;
    const int tile_rows = spare >= 128 * 64 && matrix[0] == 16 ? 128 : spare >= 64 * 32 ? 64 : 32;
    const int tile_columns = spare >= 64 * 64 && sizes.quads >= 12 ? 64 : 32;
    command call = tiled_dispatch(plan, job, SHADER_COOPERATIVE, "cooperative product", threads,
                                  tile_rows, tile_columns / 4);
    add_constant(&call, tile_rows / (2 * matrix[0]));
    add_constant(&call, tile_columns / (2 * matrix[1]));
    add_constant(&call, 4);
    for (int i = 0; i < 3; i++) add_constant(&call, matrix[i]);
    return call;
}

command product_dispatch(lowering *plan, const sliding_job *job) {
    if (uses_matrices(plan, job)) return cooperative_dispatch(plan, job);
    const device_traits *traits = plan->traits;
    const product_sizes sizes = measure_product(job);
    tile choice;
    if (traits->style == TILING_SOFTWARE) choice = choose_software(&sizes);
    else if (traits->style == TILING_MOBILE || !choose_staged(traits, &sizes, &choice))
        choice = choose_direct(traits, &sizes);
    const char *kernel = choice.staged       ? "staged product"
                         : choice.slices > 1 ? "sliced product"
                                             : "product";
    command call =
        tiled_dispatch(plan, job, SHADER_PRODUCT, kernel,
                       choice.row_threads * choice.column_threads * choice.slices,
                       choice.rows * choice.row_threads, choice.columns * choice.column_threads);
    const int constants[] = {choice.rows, choice.columns, choice.column_threads, choice.slices,
                             choice.staged};
    for (size_t i = 0; i < COUNT_OF(constants); i++) add_constant(&call, constants[i]);
    return call;
}
