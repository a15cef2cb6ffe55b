/* A small table of the large results that are in use or spare. */
#include "base/spares.h"

#include "base/lock.h"
#include "base/memory.h"
#include "base/sizes.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* From the first size on, malloc often gives fresh pages to each run; from the second, always. */
#define LARGE_BYTES ((size_t)8 << 20)
#define KEPT_BYTES ((size_t)31 << 20)
#define MOST_BLOCKS 8

/* One that is in use may have gone to free() since, so it is known by its size too. */
typedef struct {
    const void *owner;
    void *data;
    size_t bytes;
    bool is_spare;
} known_block;

static known_block blocks[MOST_BLOCKS];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void forget(known_block *block) {
    if (block->is_spare) free(block->data);
    *block = (known_block){0};
}

static known_block *find_block(const void *data) {
    for (size_t i = 0; i < MOST_BLOCKS; i++)
        if (blocks[i].data == data) return &blocks[i];
    return NULL;
}

/* If none fits, the owner's sizes have changed, and its spares go. */
static void *take_spare(const void *owner, size_t bytes) {
    for (known_block *block = blocks; block < blocks + MOST_BLOCKS; block++) {
        if (block->owner != owner || !block->is_spare || block->bytes != bytes) continue;
        block->is_spare = false;
        return block->data;
    }
    for (size_t i = 0; i < MOST_BLOCKS; i++)
        if (blocks[i].owner == owner && blocks[i].is_spare) forget(&blocks[i]);
    return NULL;
}

static void remember(known_block added) {
    static size_t evictions;
    known_block *slot = find_block(added.data);
    if (!slot) slot = find_block(NULL);
    if (!slot) slot = &blocks[evictions++ % MOST_BLOCKS];
    forget(slot);
    *slot = added;
}

static void *allocate_fresh(size_t bytes) {
    void *data = allocate_aligned(bytes);
    if (data && bytes >= LARGE_BYTES) prefer_huge_pages(data, bytes);
    return data;
}

void *allocate_result(const void *owner, size_t bytes) {
    if (bytes < KEPT_BYTES) return allocate_fresh(bytes);
    lock(&mutex);
    void *data = take_spare(owner, bytes);
    if (!data && (data = allocate_fresh(bytes))) remember((known_block){owner, data, bytes});
    unlock(&mutex);
    return data;
}

/* Whether the system may now take the block's pages, until they are next written. */
static bool offer_pages(void *data, size_t bytes) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), gap = -(uintptr_t)data & (page - 1);
    return madvise((char *)data + gap, (bytes - gap) / page * page, MADV_FREE) == 0;
}

void free_result(void *data, size_t bytes) {
    bool is_kept = false;
    if (data && bytes >= KEPT_BYTES) {
        lock(&mutex);
        known_block *block = find_block(data);
        is_kept = block && block->bytes == bytes && offer_pages(data, bytes);
        if (is_kept) block->is_spare = true;
        else if (block) forget(block);
        unlock(&mutex);
    }
    if (!is_kept) free(data);
}

void release_spares(const void *owner) {
    lock(&mutex);
    for (size_t i = 0; i < MOST_BLOCKS; i++)
        if (blocks[i].owner == owner) forget(&blocks[i]);
    unlock(&mutex);
}
