/* Fuzzes the reader of calibration tables. */
#include "runtime/calibration/table.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    calibration_table table = {0};
    lanner_error error;
    const bool is_read = parse_table((byte_span){bytes, size}, &table, &error) == LANNER_OK;
    for (size_t i = 0; is_read && i < table.count; i++) {
        const table_entry *entry = table.entries[i];
        if (!(entry->low <= entry->high) || find_name(&table.by_key, entry->key) != entry) abort();
    }
    arena_release(&table.memory);
    return 0;
}
