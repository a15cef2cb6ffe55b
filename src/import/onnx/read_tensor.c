/* Decodes ONNX tensors: raw, typed, external and sparse. */
#include "import/onnx/model.h"
#include "import/onnx/wire.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    TENSOR_DIMS = 1,
    TENSOR_TYPE = 2,
    TENSOR_FLOATS = 4,
    TENSOR_INT32S = 5,
    TENSOR_INT64S = 7,
    TENSOR_RAW = 9,
    TENSOR_DOUBLES = 10,
    TENSOR_UINT64S = 11,
    TENSOR_EXTERNAL = 13,
    TENSOR_LOCATION = 14,
};
enum { SPARSE_VALUES = 1, SPARSE_INDICES = 2, SPARSE_DIMS = 3 };

const char *foreign_type_name(uint64_t type) {
    static const char *const names[] = {[0] = "undefined",     [8] = "string",
                                        [14] = "complex64",    [15] = "complex128",
                                        [17] = "float8e4m3fn", [18] = "float8e4m3fnuz",
                                        [19] = "float8e5m2",   [20] = "float8e5m2fnuz",
                                        [21] = "uint4",        [22] = "int4",
                                        [23] = "float4e2m1",   [24] = "float8e8m0",
                                        [25] = "uint2",        [26] = "int2"};
    return type < COUNT_OF(names) ? names[type] : "unknown";
}

static bool read_dimensions(builder *build, byte_span message, uint64_t tag,
                            lanner_tensor *tensor) {
    const size_t rank = read_numbers(build, message, tag, WIRE_VARINT, 0, NULL);
    tensor->rank = (int)MIN(rank, INT_MAX);
    if (rank <= MAX_RANK)
        read_numbers(build, message, tag, WIRE_VARINT, sizeof(int64_t), tensor->shape);
    size_t count;
    return build_ok(build) &&
           build_check(build, count_elements(tensor->type, tensor->rank, tensor->shape,
                                             build->memory_budget, &count, build->error));
}

static bool leaves_folder(const char *location) {
    for (const char *part = location; part; part = strchr(part, '/')) {
        part += *part == '/';
        if (strncmp(part, "..", 2) == 0 && (part[2] == '/' || !part[2])) return true;
    }
    return *location == '/';
}

/* A link may point out of the folder only as far as the store of a Hugging Face cache, whose
 * `snapshots/REVISION` folders hold nothing but links into the `blobs` beside them. */
static bool is_confined(const char *folder, const char *file) {
    const size_t length = strlen(folder);
    if (strncmp(file, folder, length) == 0 && (file[length] == '/' || length == 1)) return true;
    const char *snapshots = strstr(folder, "/snapshots/");
    if (!snapshots) return false;
    const size_t root = (size_t)(snapshots - folder);
    return strncmp(file, folder, root) == 0 && strncmp(file + root, "/blobs/", 7) == 0;
}

static byte_span map_external(builder *build, const import_request *request, const char *location) {
    char folder[PATH_MAX], path[2 * PATH_MAX], file[PATH_MAX];
    byte_span contents = {0};
    if (!request->folder) {
        build_fail(build, LANNER_FILE_ERROR,
                   "its data is in the file \"%s\", so the model must be loaded by its path",
                   location);
        return contents;
    }
    const char *given = *request->folder ? request->folder : ".";
    snprintf(path, sizeof path, "%s/%s", given, location);
    const bool escapes = leaves_folder(location);
    if (!escapes && (!realpath(given, folder) || !realpath(path, file)))
        build_fail(build, LANNER_FILE_ERROR, "cannot read %s: %s", path, strerror(errno));
    else if (escapes || !is_confined(folder, file))
        build_fail(build, LANNER_INVALID_MODEL,
                   "external data \"%s\" lies outside the model's folder", location);
    else build_check(build, map_file(request->files, file, &contents, build->error));
    return contents;
}

static size_t parse_size(const char *text) {
    char *end;
    const unsigned long long size = strtoull(text, &end, 10);
    return *end || *text == '-' ? SIZE_MAX : size;
}

static byte_span external_bytes(builder *build, const onnx_model *model, byte_span message,
                                size_t size) {
    const char *location = "";
    size_t offset = 0;
    for (cursor field = {build, message}; next_field(&field);) {
        if (field.tag != TENSOR_EXTERNAL) continue;
        const lanner_property entry = read_entry(build, field.bytes);
        if (strcmp(entry.key, "location") == 0) location = entry.text;
        if (strcmp(entry.key, "offset") == 0) offset = parse_size(entry.text);
        if (strcmp(entry.key, "length") == 0 && parse_size(entry.text))
            size = parse_size(entry.text);
    }
    byte_span *file = find_name(model->external_files, location);
    if (!file && (file = BUILD_NEW(build, byte_span, 1))) {
        *file = map_external(build, model->request, location);
        remember_name(build, model->external_files, build->memory, location, file);
    }
    if (file && size_sum(offset, size) > file->size)
        build_fail(build, LANNER_INVALID_MODEL,
                   "\"%s\" is truncated: it has %zu bytes, and the data needs %zu from offset %zu",
                   location, file->size, size, offset);
    return file && build_ok(build) ? (byte_span){file->bytes + offset, size} : (byte_span){0};
}

static value *borrow_bytes(builder *build, const lanner_tensor *tensor, byte_span bytes,
                           constant_kind storage) {
    if (bytes.size != tensor_bytes(tensor))
        build_fail(build, LANNER_INVALID_MODEL, "expected %zu bytes for %s %s, found %zu",
                   tensor_bytes(tensor), lanner_type_name(tensor->type),
                   format_shape(tensor->rank, tensor->shape).text, bytes.size);
    return borrow_constant(build, tensor->type, tensor->rank, tensor->shape, bytes.bytes, storage);
}

static value *read_typed_field(builder *build, const onnx_model *model, byte_span message,
                               const lanner_tensor *tensor) {
    uint64_t tag = TENSOR_INT32S;
    wire_kind kind = WIRE_VARINT;
    switch (tensor->type) {
    case LANNER_FLOAT32: tag = TENSOR_FLOATS, kind = WIRE_FIXED32; break;
    case LANNER_FLOAT64: tag = TENSOR_DOUBLES, kind = WIRE_FIXED64; break;
    case LANNER_INT64: tag = TENSOR_INT64S; break;
    case LANNER_UINT32:
    case LANNER_UINT64: tag = TENSOR_UINT64S; break;
    default: break;
    }
    const byte_span packed = last_field(build, message, tag).bytes;
    if (kind != WIRE_VARINT && packed.size && count_fields(build, message, tag) == 1)
        return borrow_bytes(build, tensor, packed, model->request->storage);
    const size_t count = read_numbers(build, message, tag, kind, 0, NULL);
    if (count != lanner_tensor_count(tensor))
        build_fail(build, LANNER_INVALID_MODEL, "expected %zu elements for shape %s, found %zu",
                   lanner_tensor_count(tensor), format_shape(tensor->rank, tensor->shape).text,
                   count);
    void *data;
    value *constant = new_constant(build, tensor->type, tensor->rank, tensor->shape, &data);
    if (data) read_numbers(build, message, tag, kind, lanner_type_size(tensor->type), data);
    return constant;
}

static value *read_dense(builder *build, const onnx_model *model, byte_span message) {
    const uint64_t type = last_field(build, message, TENSOR_TYPE).number;
    if (foreign_type_name(type)) {
        build_fail(build, LANNER_UNSUPPORTED, "tensors of type %s are not supported",
                   foreign_type_name(type));
        return failed_value();
    }
    lanner_tensor tensor = {.type = (lanner_type)type};
    if (!read_dimensions(build, message, TENSOR_DIMS, &tensor)) return failed_value();
    if (last_field(build, message, TENSOR_LOCATION).number == 1)
        return borrow_bytes(build, &tensor,
                            external_bytes(build, model, message, tensor_bytes(&tensor)),
                            CONSTANT_MAPPED);
    const byte_span raw = last_field(build, message, TENSOR_RAW).bytes;
    return raw.size ? borrow_bytes(build, &tensor, raw, model->request->storage)
                    : read_typed_field(build, model, message, &tensor);
}

/* Kernels rely on a bool being 0 or 1. */
static value *normalise_booleans(builder *build, value *tensor) {
    if (tensor->type != LANNER_BOOL) return tensor;
    own_constant(build, tensor);
    uint8_t *bytes = (uint8_t *)tensor->data;
    for (size_t i = 0; build_ok(build) && i < tensor->count; i++) bytes[i] = bytes[i] != 0;
    return tensor;
}

/* An index is either one offset into the whole tensor, or a coordinate for each axis. Returns -1
 * for one that lies outside. */
static int64_t sparse_offset(const value *dense, const int64_t *index, bool is_offset) {
    if (is_offset) return (uint64_t)*index < dense->count ? *index : -1;
    int64_t offset = 0;
    for (int axis = 0; axis < dense->rank; axis++) {
        if (index[axis] < 0 || index[axis] >= dense->shape[axis]) return -1;
        offset = offset * dense->shape[axis] + index[axis];
    }
    return offset;
}

static value *read_sparse(builder *build, const onnx_model *model, byte_span message) {
    const value *values = read_dense(build, model, last_field(build, message, SPARSE_VALUES).bytes);
    value *indices = read_dense(build, model, last_field(build, message, SPARSE_INDICES).bytes);
    lanner_tensor tensor = {.type = values->type};
    if (!read_dimensions(build, message, SPARSE_DIMS, &tensor)) return failed_value();
    const size_t width = indices->rank == 1 ? 1 : (size_t)tensor.rank;
    if (indices->type != LANNER_INT64 || indices->count != values->count * width)
        build_fail(build, LANNER_INVALID_MODEL, "expected an int64 index for each of %zu values",
                   values->count);
    const int64_t *index = constant_data(build, indices);
    const size_t size = lanner_type_size(tensor.type);
    void *data;
    value *dense = new_constant(build, tensor.type, tensor.rank, tensor.shape, &data);
    if (!data) return dense;
    memset(data, 0, value_bytes(dense));
    for (size_t i = 0; i < values->count && build_ok(build); i++) {
        const int64_t offset = sparse_offset(dense, index + i * width, indices->rank == 1);
        if (offset < 0) build_fail(build, LANNER_INVALID_MODEL, "sparse index %zu lies outside", i);
        else
            memcpy((char *)data + (size_t)offset * size, (const char *)values->data + i * size,
                   size);
    }
    return dense;
}

value *read_onnx_tensor(builder *build, const onnx_model *model, byte_span message,
                        bool is_sparse) {
    return normalise_booleans(build, (is_sparse ? read_sparse : read_dense)(build, model, message));
}
