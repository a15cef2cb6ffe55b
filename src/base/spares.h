/* Keeps the memory of very large results for the next run. malloc would take it back to the system,
 * which then clears every page anew. A few blocks are kept in the whole process, and the system may
 * take their pages whenever it is short. */
#ifndef LANNER_BASE_SPARES_H
#define LANNER_BASE_SPARES_H

#include <stddef.h>

/* As allocate_aligned(). */
void *allocate_result(const void *owner, size_t bytes);
/* Frees any block from malloc, or keeps it for its owner. */
void free_result(void *data, size_t bytes);
/* Frees the owner's spare blocks. Those that are still in use will not be kept. */
void release_spares(const void *owner);

#endif
