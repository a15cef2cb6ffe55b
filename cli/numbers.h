/* The elements of tensors of any type: reading, writing and printing them. */
#ifndef LANNER_CLI_NUMBERS_H
#define LANNER_CLI_NUMBERS_H

#include "lanner.h"

#include <stdio.h>

bool holds_floats(lanner_type type);

/* The bytes of a tensor whose shape is known, or SIZE_MAX if they would not fit in memory. */
size_t bytes_of_tensor(const lanner_tensor *tensor);
/* Gives a tensor room for its data, which lanner_tensor_free() releases. */
void give_room(lanner_tensor *tensor);

double number_at(const lanner_tensor *tensor, size_t index);
/* Rounds to the nearest value of the type. Integers saturate. */
void set_number(const lanner_tensor *tensor, size_t index, double number);

/* The shortest text that reads back as the same element. */
typedef struct {
    char text[32];
} element_text;
element_text spell_element(const lanner_tensor *tensor, size_t index);

/* Nested brackets, with each innermost row on a line of its own. */
void print_tensor(FILE *stream, const lanner_tensor *tensor);

#endif
