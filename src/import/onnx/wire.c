/* Reads protobuf fields. */
#include "import/onnx/wire.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "weights are used where they lie");

static byte_span take_bytes(cursor *field, uint64_t size) {
    if (size > field->rest.size) {
        build_fail(field->build, LANNER_INVALID_MODEL,
                   "the file is truncated or is not an ONNX model: a field needs %llu bytes, and "
                   "%zu are left",
                   (unsigned long long)size, field->rest.size);
        return (byte_span){0};
    }
    const byte_span taken = {field->rest.bytes, size};
    field->rest = (byte_span){taken.bytes + size, field->rest.size - size};
    return taken;
}

static void refuse_encoding(const cursor *field) {
    build_fail(field->build, LANNER_INVALID_MODEL,
               "the file is damaged or is not an ONNX model: it is not valid protobuf");
}

static uint64_t take_number(cursor *field, wire_kind kind) {
    uint64_t number = 0;
    if (kind != WIRE_VARINT) {
        const byte_span fixed = take_bytes(field, kind == WIRE_FIXED64 ? 8 : 4);
        if (fixed.size) memcpy(&number, fixed.bytes, fixed.size);
        return number;
    }
    for (int shift = 0; shift < 64; shift += 7) {
        const byte_span next = take_bytes(field, 1);
        if (!next.size) return 0;
        number |= (uint64_t)(*next.bytes & 0x7f) << shift;
        if (*next.bytes < 0x80) return number;
    }
    refuse_encoding(field);
    return 0;
}

bool next_field(cursor *field) {
    if (!field->rest.size || !build_ok(field->build)) return false;
    const uint64_t key = take_number(field, WIRE_VARINT);
    *field = (cursor){field->build, field->rest, .tag = key >> 3, .kind = (wire_kind)(key & 7)};
    if (field->tag == 0) refuse_encoding(field);
    switch (field->kind) {
    case WIRE_BYTES: field->bytes = take_bytes(field, take_number(field, WIRE_VARINT)); break;
    case WIRE_VARINT:
    case WIRE_FIXED32:
    case WIRE_FIXED64: field->number = take_number(field, field->kind); break;
    default: refuse_encoding(field);
    }
    return build_ok(field->build);
}

const char *field_text(const cursor *field) {
    char *text = field->bytes.size ? BUILD_NEW(field->build, char, field->bytes.size + 1) : NULL;
    return text ? memcpy(text, field->bytes.bytes, field->bytes.size) : "";
}

size_t count_fields(builder *build, byte_span message, uint64_t tag) {
    size_t count = 0;
    for (cursor field = {build, message}; next_field(&field);) count += field.tag == tag;
    return count;
}

cursor last_field(builder *build, byte_span message, uint64_t tag) {
    cursor last = {build};
    for (cursor field = {build, message}; next_field(&field);)
        if (field.tag == tag) last = field;
    return last;
}

const char *last_text(builder *build, byte_span message, uint64_t tag) {
    const cursor field = last_field(build, message, tag);
    return field_text(&field);
}

lanner_property read_entry(builder *build, byte_span message) {
    return (lanner_property){last_text(build, message, 1), last_text(build, message, 2)};
}

size_t read_numbers(builder *build, byte_span message, uint64_t tag, wire_kind kind, size_t size,
                    void *numbers) {
    size_t count = 0;
    for (cursor field = {build, message}; next_field(&field);) {
        if (field.tag != tag) continue;
        cursor packed = {build, field.bytes};
        for (bool single = field.kind == kind; single || (packed.rest.size && build_ok(build));
             single = false, count++) {
            const uint64_t number = single ? field.number : take_number(&packed, kind);
            if (numbers) memcpy((char *)numbers + count * size, &number, size);
        }
    }
    return count;
}
