/* Open addressing with linear probing, at most half full. */
#include "base/names.h"

#include <stdint.h>
#include <string.h>

typedef struct name_entry {
    const char *name;
    void *item;
} name_entry;

static name_entry *entry_for(const name_table *table, const char *name) {
    /* FNV-1a. Seeding it with an address keeps a file from choosing names that collide. */
    uint64_t hash = 0xcbf29ce484222325u ^ (uintptr_t)table->entries;
    for (const char *c = name; *c; c++) hash = (hash ^ (uint8_t)*c) * 0x100000001b3u;
    for (size_t slot = hash ^ (hash >> 32);; slot++) {
        name_entry *entry = &table->entries[slot & (table->capacity - 1)];
        if (!entry->name || strcmp(entry->name, name) == 0) return entry;
    }
}

void *find_name(const name_table *table, const char *name) {
    return table->count ? entry_for(table, name)->item : NULL;
}

bool set_name(name_table *table, arena *memory, const char *name, void *item) {
    if (2 * table->count >= table->capacity) {
        name_table larger = {.count = table->count,
                             .capacity = table->count ? 4 * table->count : 16};
        larger.entries = ARENA_NEW(memory, name_entry, larger.capacity);
        if (!larger.entries) return false;
        for (size_t i = 0; i < table->capacity; i++)
            if (table->entries[i].name)
                *entry_for(&larger, table->entries[i].name) = table->entries[i];
        *table = larger;
    }
    name_entry *entry = entry_for(table, name);
    table->count += !entry->name;
    *entry = (name_entry){name, item};
    return true;
}
