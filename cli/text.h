/* Text for people and for programs. Names come from strangers' files, so they are always escaped.
 * The functions that return text return kept memory. */
#ifndef LANNER_CLI_TEXT_H
#define LANNER_CLI_TEXT_H

#include "process.h"

#include <stdio.h>

/* Prints UTF-8 with control characters and stray bytes as \xNN. Returns the columns that it
 * takes. With a NULL stream it only measures. */
size_t print_visibly(FILE *stream, const char *text);

/* Prints `before` as it is, then a JSON value. NULL, NaN and infinity are null. */
void print_json_text(FILE *stream, const char *before, const char *text);
void print_json_number(FILE *stream, const char *before, double number);
/* A list of names, types and shapes, on standard output. */
void print_json_tensors(const char *before, const lanner_tensor *tensors, size_t count);

/* A line on standard output, in bold on a terminal. */
void print_title(const char *title);

const char *readable_count(double count);                /* "4.09 G" */
const char *readable_bytes(size_t bytes);                /* "102 MB" */
const char *readable_shape(const lanner_tensor *tensor); /* "[1, 3, ?, ?]" */
const char *readable_bar(double share, int columns);

/* Columns that are as wide as their widest cell. */
typedef struct {
    const char *alignments; /* 'l' or 'r' for each column */
    const char *indent;     /* may be NULL */
    bool headed;            /* whether the first row holds the headings */
    text_list cells;
} text_table;

/* Takes a cell for each column, each of which must last until the table is printed. */
#define ADD_ROW(table, ...) add_cells((table), (const char *[]){__VA_ARGS__})
void add_cells(text_table *table, const char *const *cells);
void print_table(const text_table *table);

#endif
