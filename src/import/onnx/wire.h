/* A bounded cursor over protobuf's wire format. It copies nothing and never leaves its span. */
#ifndef LANNER_IMPORT_ONNX_WIRE_H
#define LANNER_IMPORT_ONNX_WIRE_H

#include "base/file.h"
#include "graph/builder.h"

typedef enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 } wire_kind;

typedef struct {
    builder *build; /* keeps the failure of a malformed message */
    byte_span rest;
    /* The field that was read last. Of `number` and `bytes`, the one that it lacks is zero. */
    uint64_t tag;
    wire_kind kind;
    uint64_t number;
    byte_span bytes;
} cursor;

/* for (cursor field = {build, message}; next_field(&field);) ... Ends after any failure. */
bool next_field(cursor *field);

/* The field's bytes as a string in the builder's arena; "" after any failure. */
const char *field_text(const cursor *field);

/* A message of two strings, the key and the text. */
lanner_property read_entry(builder *build, byte_span message);

size_t count_fields(builder *build, byte_span message, uint64_t tag);
/* The text of the last field with this tag; "" if there is none. */
const char *last_text(builder *build, byte_span message, uint64_t tag);
/* The last field with this tag, as protobuf has it; all zero if there is none. */
cursor last_field(builder *build, byte_span message, uint64_t tag);

/* Counts the numbers of a repeated field, packed or not. Unless `numbers` is NULL, stores the low
 * `size` bytes of each there. */
size_t read_numbers(builder *build, byte_span message, uint64_t tag, wire_kind kind, size_t size,
                    void *numbers);

#endif
