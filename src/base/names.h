/* A hash table from names to pointers. */
#ifndef LANNER_BASE_NAMES_H
#define LANNER_BASE_NAMES_H

#include "base/memory.h"

/* Zero is an empty table. */
typedef struct {
    struct name_entry *entries;
    size_t count, capacity;
} name_table;

/* NULL if the name is absent. */
void *find_name(const name_table *table, const char *name);
/* Adds or replaces. The name must outlive the table. False if memory ran out. */
bool set_name(name_table *table, arena *memory, const char *name, void *item);

#endif
