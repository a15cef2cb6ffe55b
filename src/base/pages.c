/* The part of an arena that comes straight from mmap. */
#include "base/limits.h"
#include "base/machine.h"
#include "base/memory.h"
#include "base/sizes.h"
#include "base/team.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#define HUGE_PAGE ((int64_t)2 << 20)
#define SMALL_ARENA_BYTES ((size_t)512 << 10) /* up to here a huge page would be mostly waste */
#define PAGE_RUN_BYTES ((size_t)32 << 20)

void prefer_huge_pages(void *data, size_t bytes) {
#ifdef MADV_HUGEPAGE
    const size_t gap = -(uintptr_t)data & (HUGE_PAGE - 1);
    if (bytes >= gap + HUGE_PAGE)
        madvise((char *)data + gap, (bytes - gap) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
#else
    (void)data, (void)bytes;
#endif
}

static page_run *add_run(arena *memory, size_t bytes) {
    const int64_t length = round_up((int64_t)MAX(bytes, PAGE_RUN_BYTES), HUGE_PAGE);
    const size_t mapped = (size_t)(length + HUGE_PAGE);
    page_run *run = ARENA_NEW(memory, page_run, 1);
    char *mapping =
        run ? mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
            : MAP_FAILED;
    if (mapping == MAP_FAILED) return NULL;
    char *start = mapping + (-(uintptr_t)mapping & (HUGE_PAGE - 1));
    *run = (page_run){memory->runs, mapping, mapped, start, start, start + length};
    prefer_huge_pages(start, (size_t)length);
    return memory->runs = run;
}

void *arena_pages(arena *memory, size_t bytes) {
    if (bytes > MAX_TENSOR_BYTES) return NULL;
    bool from_heap = memory->bytes + bytes <= SMALL_ARENA_BYTES;
#ifdef LANNER_EXACT_BLOCKS
    from_heap = true;
#endif
    if (from_heap) {
        void *data = arena_bytes(memory, bytes);
        return data ? memset(data, 0, bytes) : NULL;
    }
    bytes = (size_t)round_up((int64_t)MAX(bytes, 1), CACHE_LINE);
    page_run *run = memory->runs;
    if (!run || bytes > (size_t)(run->end - run->unused)) run = add_run(memory, bytes);
    if (!run) return NULL;
    run->unused += bytes;
    memory->bytes += bytes;
    return run->unused - bytes;
}

#ifdef MADV_POPULATE_WRITE
/* A huge page takes about 0.1 ms to clear. It takes several if the system must first compact its
 * memory, or get the page back from a hypervisor. Small pages are then far quicker, and the system
 * merges them later. */
#define SLOW_PAGE_SECONDS 1e-3
#define AVOIDANCE_SECONDS 0.5
static _Atomic double huge_pages_slow_until;

typedef struct {
    char *start;
    size_t bytes;
    atomic_bool is_small;
} filling;

static void fill_chunk(void *context, size_t index, int worker) {
    (void)worker;
    filling *job = context;
    const double began = clock_seconds();
    if (began < huge_pages_slow_until && !atomic_exchange(&job->is_small, true))
        madvise(job->start, job->bytes, MADV_NOHUGEPAGE);
    madvise(job->start + index * HUGE_PAGE, HUGE_PAGE, MADV_POPULATE_WRITE);
    if (!job->is_small && clock_seconds() - began > SLOW_PAGE_SECONDS)
        huge_pages_slow_until = began + AVOIDANCE_SECONDS;
}

void arena_fill_pages(arena *memory, int threads) {
    for (page_run *run = memory->runs; run; run = run->next) {
        if (run->unused <= run->filled) continue;
        filling job = {run->filled, (size_t)round_up(run->unused - run->filled, HUGE_PAGE)};
        team_for(threads, job.bytes / HUGE_PAGE, fill_chunk, &job);
        if (job.is_small) prefer_huge_pages(job.start, job.bytes);
        run->filled += job.bytes;
    }
}
#else
void arena_fill_pages(arena *memory, int threads) { (void)memory, (void)threads; }
#endif
