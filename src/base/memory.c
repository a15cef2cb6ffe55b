/* Arenas: a list of blocks from malloc, for objects, and from mmap, for huge pages. */
#include "base/memory.h"

#include "base/limits.h"
#include "base/sizes.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define OBJECT_ALIGNMENT 16
#define SHARED_BLOCK_BYTES ((size_t)32 << 10)
#define OWN_BLOCK_BYTES (SHARED_BLOCK_BYTES / 4) /* this much or more gets a block to itself */
#define HUGE_PAGE ((size_t)2 << 20)
#define SMALL_ARENA_BYTES ((size_t)512 << 10) /* up to here a huge page would be mostly waste */
#define PAGE_RUN_BYTES ((size_t)32 << 20)

/* Stands in the cache line before the block's data. */
typedef struct arena_block {
    struct arena_block *next, **link;
    size_t bytes;
    void *mapping; /* if set, `bytes` of mapped memory that this block only records */
} arena_block;

void *allocate_aligned(size_t bytes) {
    void *data = NULL;
    if (bytes > MAX_TENSOR_BYTES || posix_memalign(&data, CACHE_LINE, MAX(bytes, 1))) return NULL;
    return data;
}

size_t physical_memory(void) {
    return size_product((size_t)sysconf(_SC_PHYS_PAGES), (size_t)sysconf(_SC_PAGESIZE));
}

static char *add_block(arena *memory, size_t bytes) {
    arena_block *block = allocate_aligned(size_sum(bytes, CACHE_LINE));
    if (!block) return NULL;
    *block = (arena_block){.next = memory->blocks, .bytes = bytes};
    if (block->next) block->next->link = &block->next;
    memory->blocks = block;
    memory->bytes += bytes;
    return (char *)block + CACHE_LINE;
}

static void *take(arena *memory, size_t bytes, size_t alignment) {
    if (bytes >= OWN_BLOCK_BYTES) return add_block(memory, bytes);
#ifdef LANNER_EXACT_BLOCKS
    return add_block(memory, bytes); /* so that AddressSanitizer sees each object's edges */
#endif
    size_t gap = -(uintptr_t)memory->next & (alignment - 1);
    if (!memory->next || gap + bytes > (size_t)(memory->end - memory->next)) {
        char *block = add_block(memory, SHARED_BLOCK_BYTES);
        if (!block) return NULL;
        memory->next = block;
        memory->end = block + SHARED_BLOCK_BYTES;
        gap = 0;
    }
    char *data = memory->next + gap;
    memory->next = data + bytes;
    return data;
}

void *arena_array(arena *memory, size_t count, size_t size) {
    const size_t bytes = size_product(count, size);
    void *data = take(memory, bytes, OBJECT_ALIGNMENT);
    return data ? memset(data, 0, bytes) : NULL;
}

void *arena_bytes(arena *memory, size_t bytes) { return take(memory, bytes, CACHE_LINE); }

static bool add_page_run(arena *memory, size_t bytes) {
    const size_t length = (size_t)round_up((int64_t)MAX(bytes, PAGE_RUN_BYTES), HUGE_PAGE);
    if (!add_block(memory, 0)) return false;
    char *mapping =
        mmap(NULL, length + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) return false;
    memory->blocks->mapping = mapping;
    memory->blocks->bytes = length + HUGE_PAGE;
    memory->next_page = mapping + (-(uintptr_t)mapping & (HUGE_PAGE - 1));
    memory->end_page = memory->next_page + length;
#ifdef MADV_HUGEPAGE
    madvise(memory->next_page, length, MADV_HUGEPAGE);
#endif
    return true;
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
    if (bytes > (size_t)(memory->end_page - memory->next_page) && !add_page_run(memory, bytes))
        return NULL;
    memory->next_page += bytes;
    memory->bytes += bytes;
    return memory->next_page - bytes;
}

void *arena_copy(arena *memory, const void *source, size_t bytes) {
    void *copy = take(memory, bytes, OBJECT_ALIGNMENT);
    return copy && bytes ? memcpy(copy, source, bytes) : copy;
}

char *arena_text(arena *memory, const char *text, size_t length) {
    char *copy = take(memory, size_sum(length, 1), 1);
    if (!copy) return NULL;
    if (length) memcpy(copy, text, length);
    copy[length] = '\0';
    return copy;
}

void *arena_grow(arena *memory, void *array, size_t count, size_t size) {
    /* Capacities are the powers of two from 4 up, so the count tells when the array is full. */
    const bool full = !array || (count >= 4 && (count & (count - 1)) == 0);
    if (!full) return array;
    void *larger = arena_array(memory, MAX(2 * count, 4), size);
    if (larger && array) memcpy(larger, array, count * size);
    return larger;
}

void arena_discard(arena *memory, const void *data, size_t bytes) {
    if (bytes < OWN_BLOCK_BYTES) return;
    arena_block *block = (arena_block *)((char *)data - CACHE_LINE);
    /* The first block has no link, so that an arena can be moved by assignment. */
    *(block->link ? block->link : &memory->blocks) = block->next;
    if (block->next) block->next->link = block->link;
    memory->bytes -= block->bytes;
    free(block);
}

void arena_release(arena *memory) {
    /* The arena may itself live in one of its blocks. */
    arena_block *block = memory->blocks;
    *memory = (arena){0};
    while (block) {
        arena_block *next = block->next;
        if (block->mapping) munmap(block->mapping, block->bytes);
        free(block);
        block = next;
    }
}
