/* Arenas: a list of blocks from malloc. */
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

/* Stands in the cache line before the block's data. */
typedef struct arena_block {
    struct arena_block *next, **link;
    size_t bytes;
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
    for (const page_run *run = memory->runs; run; run = run->next)
        munmap(run->mapping, run->mapped_bytes);
    /* The arena may itself live in one of its blocks. */
    arena_block *block = memory->blocks;
    *memory = (arena){0};
    while (block) {
        arena_block *next = block->next;

        free(block);
        block = next;
    }
}
