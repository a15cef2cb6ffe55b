/* Memory with a lifetime: arenas that are released in one call, and the blocks beneath them. */
#ifndef LANNER_BASE_MEMORY_H
#define LANNER_BASE_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

/* Uninitialised memory aligned to a cache line, or NULL. Release it with free(). */
void *allocate_aligned(size_t bytes);

/* Lets a large block that is about to be filled take a few huge pages, not thousands of faults. */
void prefer_huge_pages(void *data, size_t bytes);

/* Bytes of RAM in the machine. */
size_t physical_memory(void);

/* A mapping that arena_pages() hands out. */
typedef struct page_run {
    struct page_run *next;
    char *mapping;
    size_t mapped_bytes;
    char *filled, *unused, *end;
} page_run;

/* Zero is an empty arena. Not for several threads at once. */
typedef struct {
    struct arena_block *blocks;
    char *next, *end; /* room left for small objects */
    page_run *runs;   /* the newest first */
    size_t bytes;     /* held in all */
} arena;

/* An arena that uses up a local array before it allocates anything. */
#define ARENA_OVER(array) ((arena){.next = (array), .end = (array) + sizeof(array)})

/* A zeroed array, or NULL. */
void *arena_array(arena *memory, size_t count, size_t size);
#define ARENA_NEW(memory, type, count) ((type *)arena_array((memory), (count), sizeof(type)))

/* Uninitialised bytes aligned to a cache line, or NULL. */
void *arena_bytes(arena *memory, size_t bytes);

/* Zeroed bytes aligned to a cache line, on huge pages once the arena is large: for memory that
 * kernels stream through. A page costs nothing until it is touched. */
void *arena_pages(arena *memory, size_t bytes);
/* Brings in the pages that have been handed out, which is quicker than touching them one by one. */
void arena_fill_pages(arena *memory, int threads);

void *arena_copy(arena *memory, const void *source, size_t bytes);
/* A terminated copy of `length` bytes. */
char *arena_text(arena *memory, const char *text, size_t length);

/* Makes room for element `count` of a growing array. Returns the array, which may have moved, or
 * NULL. The array must have come from this function alone, starting from NULL. */
void *arena_grow(arena *memory, void *array, size_t count, size_t size);

/* Gives back early the result of arena_bytes(memory, bytes), if it is large enough to matter. */
void arena_discard(arena *memory, const void *data, size_t bytes);

void arena_release(arena *memory);

#endif
