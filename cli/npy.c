/* A .npy file is a signature, a version, the length of a header, the header and the elements. The
 * header is a Python dict: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), } */
#include "npy.h"

#include "numbers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char signature[] = "\x93NUMPY";
enum { SIGNATURE_BYTES = 6, LENGTH_OFFSET = 8, LONGEST_HEADER = 10000 /* as in NumPy */ };

/* NumPy has no bfloat16, and ml_dtypes saves its own as two opaque bytes. */
static const char type_codes[][3] = {
    [LANNER_FLOAT32] = "f4", [LANNER_UINT8] = "u1",  [LANNER_INT8] = "i1",
    [LANNER_UINT16] = "u2",  [LANNER_INT16] = "i2",  [LANNER_INT32] = "i4",
    [LANNER_INT64] = "i8",   [LANNER_BOOL] = "b1",   [LANNER_FLOAT16] = "f2",
    [LANNER_FLOAT64] = "f8", [LANNER_UINT32] = "u4", [LANNER_UINT64] = "u8",
    [LANNER_BFLOAT16] = "V2"};

typedef struct {
    bool big_endian, column_major;
} npy_layout;

bool is_npy(file_contents contents) {
    return contents.size >= SIGNATURE_BYTES &&
           memcmp(contents.bytes, signature, SIGNATURE_BYTES) == 0;
}

/* The text after a key and its colon; empty if the header lacks the key. */
static const char *header_value(const char *header, const char *key) {
    const char *found = strstr(header, key);
    return found ? found + strlen(key) + strspn(found + strlen(key), "': ") : "";
}

static const char *parse_type(const char *text, lanner_tensor *tensor, npy_layout *layout) {
    layout->big_endian = *text == '>';
    text += *text && strchr("<>|=", *text);
    for (size_t type = 0; type < LENGTH_OF(type_codes); type++) {
        tensor->type = (lanner_type)type;
        if (type_codes[type][0] && strncmp(text, type_codes[type], 2) == 0 && text[2] == '\'')
            return NULL;
    }
    return "its elements are not booleans, integers or floats of up to 64 bits";
}

static const char *parse_shape(const char *text, lanner_tensor *tensor) {
    if (*text != '(') return "its header has no shape";
    for (tensor->rank = 0, text++;; tensor->rank++) {
        text += strspn(text, "L, ");
        if (*text == ')') return NULL;
        if (*text < '0' || *text > '9') return "the shape in its header is damaged";
        if (tensor->rank == LANNER_MAX_RANK) return "it has more axes than the 8 that Lanner takes";
        char *end;
        tensor->shape[tensor->rank] = strtoll(text, &end, 10);
        text = end;
    }
}

/* Leaves only the elements in `contents`. */
static const char *parse_header(file_contents *contents, lanner_tensor *tensor,
                                npy_layout *layout) {
    if (!is_npy(*contents)) return "it is not a .npy file";
    if (contents->size < LENGTH_OFFSET + sizeof(uint32_t)) return "it is truncated";
    const char version = contents->bytes[SIGNATURE_BYTES];
    if (version < 1 || version > 3) return "it is in an unknown version of the .npy format";
    const size_t start = LENGTH_OFFSET + (version == 1 ? 2 : 4);
    uint32_t length = 0;
    memcpy(&length, contents->bytes + LENGTH_OFFSET, start - LENGTH_OFFSET);
    if (length > contents->size - start) return "it is truncated";
    if (length > LONGEST_HEADER) return "its header is too long";

    char header[LONGEST_HEADER + 1] = "";
    memcpy(header, contents->bytes + start, length);
    for (char *quote = header; (quote = strchr(quote, '"'));) *quote = '\'';
    contents->bytes += start + length;
    contents->size -= start + length;

    const char *order = header_value(header, "'fortran_order");
    if (*order != 'T' && *order != 'F') return "its header does not give the order of its axes";
    layout->column_major = *order == 'T';
    const char *problem = parse_type(header_value(header, "'descr"), tensor, layout);
    return problem ? problem : parse_shape(header_value(header, "'shape"), tensor);
}

static void copy_from_column_major(const lanner_tensor *tensor, const char *source) {
    const size_t size = lanner_type_size(tensor->type), count = lanner_tensor_count(tensor);
    size_t strides[LANNER_MAX_RANK], offset = 0;
    for (int axis = 0; axis < tensor->rank; axis++)
        strides[axis] = axis ? strides[axis - 1] * (size_t)tensor->shape[axis - 1] : size;
    int64_t position[LANNER_MAX_RANK] = {0};
    for (size_t i = 0; i < count; i++) {
        memcpy((char *)tensor->data + i * size, source + offset, size);
        for (int axis = tensor->rank - 1; axis >= 0; axis--) {
            offset += strides[axis];
            if (++position[axis] < tensor->shape[axis]) break;
            offset -= strides[axis] * (size_t)position[axis];
            position[axis] = 0;
        }
    }
}

static void reverse_each_element(char *data, size_t bytes, size_t size) {
    for (char *element = data; element < data + bytes; element += size)
        for (size_t low = 0, high = size - 1; low < high; low++, high--) {
            const char byte = element[low];
            element[low] = element[high];
            element[high] = byte;
        }
}

const char *parse_npy(file_contents contents, lanner_tensor *tensor) {
    npy_layout layout;
    const char *problem = parse_header(&contents, tensor, &layout);
    if (problem) return problem;
    const size_t bytes = bytes_of_tensor(tensor);
    if (bytes > contents.size) return "it is truncated";
    give_room(tensor);
    if (layout.column_major) copy_from_column_major(tensor, contents.bytes);
    else memcpy(tensor->data, contents.bytes, bytes);
    if (layout.big_endian)
        reverse_each_element(tensor->data, bytes, lanner_type_size(tensor->type));
    return NULL;
}

static void write_header(FILE *stream, const lanner_tensor *tensor) {
    enum { START = LENGTH_OFFSET + 2, ALIGNMENT = 64 };
    char header[128 + LANNER_MAX_RANK * 24];
    int used = sprintf(header, "{'descr': '<%s', 'fortran_order': False, 'shape': (",
                       type_codes[tensor->type]);
    for (int axis = 0; axis < tensor->rank; axis++)
        used += sprintf(header + used, "%" PRId64 ", ", tensor->shape[axis]);
    used += sprintf(header + used, "), }");
    const int length = (START + used + ALIGNMENT) / ALIGNMENT * ALIGNMENT - START;
    fprintf(stream, "%s%c%c%c%c%-*s\n", signature, 1, 0, length % 256, length / 256, length - 1,
            header);
}

void save_tensor(const char *path, const lanner_tensor *tensor) {
    FILE *stream = begin_output(path);
    if (has_extension(path, ".npy")) write_header(stream, tensor);
    if (bytes_of_tensor(tensor)) fwrite(tensor->data, 1, bytes_of_tensor(tensor), stream);
    finish_output(stream);
}
