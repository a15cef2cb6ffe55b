/* The calibration table, in memory and as text. docs/precision.md gives the format. */
#ifndef LANNER_RUNTIME_CALIBRATION_TABLE_H
#define LANNER_RUNTIME_CALIBRATION_TABLE_H

#include "base/file.h"
#include "base/names.h"

#define KEY_DIGITS 16

typedef struct {
    char key[KEY_DIGITS + 1]; /* a hash of the layer's name and weights */
    bool is_int8;
    float low, high;  /* of the layer's input */
    const char *name; /* only written */
    bool is_used;
    struct layer_record *record; /* while calibrating */
} table_entry;

/* Zero is an empty table. Release its arena to free it. */
typedef struct {
    arena memory;
    table_entry **entries;
    size_t count;
    name_table by_key;
} calibration_table;

/* NULL if memory ran out. */
table_entry *add_entry(calibration_table *table, const char *key);

lanner_status parse_table(byte_span text, calibration_table *table, lanner_error *error);
/* A failure's message names the path. */
lanner_status read_table(const char *path, calibration_table *table, lanner_error *error);
/* A slip in the arguments must not cost the model, its weights or a sample. */
lanner_status check_replaceable(const char *path, lanner_error *error);
lanner_status write_table(const char *path, const calibration_table *table, lanner_error *error);

#endif
