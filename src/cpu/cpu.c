/* The CPU back end's entry points, and the workspaces that runs borrow. */
#include "cpu/cpu.h"

#include "base/lock.h"
#include "cpu/kernels/sparse.h"
#include "cpu/schedule/schedule.h"
#include "cpu/weights.h"

#include <stdlib.h>

/* All plans share these, so memory follows the largest plan and not the number of plans. */
typedef struct workspace {
    arena memory; /* holds this struct too */
    struct workspace *next;
    char *data;
    size_t bytes;
} workspace;

typedef struct {
    backend base;
    cpu_target target;
    arena weights;
    packing_list queued;
    pthread_mutex_t mutex;
    workspace *idle;
} cpu_backend;

static lanner_status prepare(backend *self, node *layer, lanner_error *error) {
    cpu_backend *cpu = (cpu_backend *)self;
    return queue_weights(&cpu->target, &cpu->weights, &cpu->queued, layer, error);
}

static lanner_status finish_preparing(backend *self, lanner_error *error) {
    cpu_backend *cpu = (cpu_backend *)self;
    arena_fill_pages(&cpu->weights, cpu->target.threads);
    const lanner_status status = pack_queued(&cpu->target, &cpu->queued, error);
    arena_release(&cpu->queued.memory);
    self->weight_bytes = cpu->weights.bytes;
    /* A wider part reads the weights fewer times, but pushes its own tensors out of the caches. */
    const size_t caches = cpu->target.cache_bytes * (size_t)cpu->target.threads;
    self->batch_bytes = MIN(MAX(self->weight_bytes, 8 * caches), 32 * caches);
    return status;
}

static program *compile(backend *self, builder *build) {
    lowering lower = {build, &((cpu_backend *)self)->target};
    lower_graph(&lower);
    return build_ok(build) ? (program *)make_schedule(&lower) : NULL;
}

/* NULL if memory ran out. */
static workspace *borrow_workspace(cpu_backend *cpu, size_t bytes) {
    lock(&cpu->mutex);
    workspace *room = cpu->idle;
    if (room) cpu->idle = room->next;
    unlock(&cpu->mutex);
    if (room && room->bytes >= bytes) return room;
    const bool grows = room != NULL;
    if (grows) { /* Inputs that keep growing, as a decoder's do, should not get new pages on every
                    call. */
        bytes = MAX(bytes, room->bytes + room->bytes / 2);
        arena_release(&room->memory);
    }
    arena memory = {0};
    char *data = arena_pages(&memory, bytes);
    if (!grows) arena_fill_pages(&memory, cpu->target.threads);
    room = data ? ARENA_NEW(&memory, workspace, 1) : NULL;
    if (room) *room = (workspace){memory, NULL, data, bytes};
    else arena_release(&memory);
    return room;
}

static lanner_status run(backend *self, program *code, const program_call *call,
                         lanner_error *error) {
    cpu_backend *cpu = (cpu_backend *)self;
    workspace *room = borrow_workspace(cpu, code->workspace_bytes);
    if (!room) return out_of_memory(error);
    const lanner_status status = run_schedule((const schedule *)code, room->data, call, error);
    lock(&cpu->mutex);
    room->next = cpu->idle;
    cpu->idle = room;
    unlock(&cpu->mutex);
    return status;
}

static void destroy(backend *self) {
    cpu_backend *cpu = (cpu_backend *)self;
    while (cpu->idle) {
        workspace *room = cpu->idle;
        cpu->idle = room->next;
        arena_release(&room->memory);
    }
    arena_release(&cpu->queued.memory);
    arena_release(&cpu->weights);
    pthread_mutex_destroy(&cpu->mutex);
    free(cpu);
}

lanner_status create_cpu_backend(const backend_settings *settings, backend **result,
                                 lanner_error *error) {
    cpu_backend *cpu = malloc(sizeof *cpu);
    if (!cpu) return out_of_memory(error);
    const tile_size *tile = PICK(product_tile, settings->isa);
    *cpu = (cpu_backend){.base = {prepare, finish_preparing, compile, run, NULL, destroy},
                         .target = {settings->isa, settings->threads, tile->lanes,
                                    tile->lanes * tile->vectors, core_cache_bytes(),
                                    tile->registers, tile->paired_rows && has_spare_adders()},
                         .mutex = PTHREAD_MUTEX_INITIALIZER};
    cpu->target.sparse_vectors =
        MIN(tile->sparse_vectors,
            (int64_t)first_cache_bytes() * 3 / 4 / (SPAN * tile->lanes * (int64_t)sizeof(float)));
    cpu->target.has_dot = has_byte_dot(settings->isa);
    if (settings->precision == PRECISION_FP16) cpu->target.halves = HALF_WEIGHTS;
    if (settings->precision == PRECISION_BF16)
        cpu->target.halves = has_bfloat_dot(settings->isa) ? BFLOAT_PAIRS : BFLOAT_WEIGHTS;

    *result = &cpu->base;
    return LANNER_OK;
}
