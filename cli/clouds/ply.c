/* A PLY file is a text header that declares elements and their properties, then each element's rows
 * as lines of text or as packed binary numbers. Only the element "vertex" is kept. */
#include "clouds/cloud.h"

#include "numbers.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static const char *const encodings[] = {"ascii", "binary_little_endian", "binary_big_endian"};
static const char blanks[] = " \t";

/* The format's own name for each type, and the one that some programs write instead. */
static const struct {
    const char *name, *other_name;
    lanner_type type;
} types[] = {{"char", "int8", LANNER_INT8},        {"uchar", "uint8", LANNER_UINT8},
             {"short", "int16", LANNER_INT16},     {"ushort", "uint16", LANNER_UINT16},
             {"int", "int32", LANNER_INT32},       {"uint", "uint32", LANNER_UINT32},
             {"float", "float32", LANNER_FLOAT32}, {"double", "float64", LANNER_FLOAT64}};

/* Room for one element of any type. */
#define ONE(element_type) ((lanner_tensor){.type = (element_type), .data = &(double){0}})

static void copy_number(char *target, const char *source, size_t size, ply_encoding encoding) {
    for (size_t i = 0; i < size; i++)
        target[i] = source[encoding == PLY_BIG_ENDIAN ? size - 1 - i : i];
}

/* ---- Reading ---- */

typedef struct {
    char *next, *end;
    ply_encoding encoding;
    bool bare_returns;   /* lines end with a carriage return alone */
    const char *problem; /* the first; later reads then give zeros */
} reader;

FORMAT_LIKE(2) static void refuse(reader *in, const char *format, ...) {
    static char message[256];
    if (in->problem) return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    in->problem = message;
}

static char *after_byte_order_mark(file_contents contents) {
    return contents.bytes + (strncmp(contents.bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
}

bool is_ply(file_contents contents) {
    const char *start = after_byte_order_mark(contents);
    return strncmp(start, "ply", 3) == 0 && strspn(start + 3, " \t\r\n") > 0;
}

static char *header_line(reader *in) {
    char *line = in->next, *end = line + strcspn(line, "\r\n");
    if (!*end) refuse(in, "its header has no end_header line");
    else in->next = end + 1 + (!in->bare_returns && end[0] == '\r' && end[1] == '\n');
    *end = '\0';
    return line + strspn(line, blanks);
}

static const char *next_word(char **line) {
    char *word = *line + strspn(*line, blanks), *end = word + strcspn(word, blanks);
    *line = end + (*end != '\0');
    *end = '\0';
    return word;
}

static lanner_type type_named(reader *in, const char *name) {
    for (size_t i = 0; i < LENGTH_OF(types); i++)
        if (!strcmp(name, types[i].name) || !strcmp(name, types[i].other_name))
            return types[i].type;
    refuse(in, "its header has the unknown type \"%.40s\"", name);
    return LANNER_UINT8;
}

/* Makes room for element `count` of an array whose capacities are the powers of two. */
static void *grown(void *array, size_t count, size_t size) {
    return count & (count - 1) ? array : reallocate(array, count ? 2 * count : 1, size);
}

static void declare_property(reader *in, char *line, point_cloud *element) {
    point_field field = {.values.rank = 1};
    const char *type = next_word(&line);
    if (strcmp(type, "list") == 0) {
        field.length_type = type_named(in, next_word(&line));
        if (holds_floats(field.length_type)) refuse(in, "the length of a list is not an integer");
        type = next_word(&line);
    }
    field.values.type = type_named(in, type);
    field.name = next_word(&line);
    if (!*field.name) refuse(in, "a property has no name");
    element->fields = grown(element->fields, element->field_count, sizeof field);
    element->fields[element->field_count++] = field;
}

static size_t declared_count(reader *in, const char *word) {
    if (!*word || word[strspn(word, "0123456789")])
        refuse(in, "expected a count of rows, found \"%.40s\"", word);
    return (size_t)strtoull(word, NULL, 10);
}

static void declare_format(reader *in, const char *word) {
    for (in->encoding = PLY_BIG_ENDIAN; in->encoding > PLY_ASCII; in->encoding--)
        if (strcmp(word, encodings[in->encoding]) == 0) return;
    if (strcmp(word, "ascii") != 0) refuse(in, "it is in the unknown format \"%.40s\"", word);
}

typedef struct {
    point_cloud *elements;
    size_t count, vertices; /* the second is the position of that element, or SIZE_MAX */
} element_list;

/* Comments go to `notes`. */
static void read_header(reader *in, element_list *list, point_cloud *notes) {
    bool has_format = false;
    while (!in->problem) {
        char *line = header_line(in);
        if (strncmp(line, "comment", 7) == 0 || strncmp(line, "obj_info", 8) == 0) {
            notes->comments = grown(notes->comments, notes->comment_count, sizeof line);
            notes->comments[notes->comment_count++] = line;
            continue;
        }
        const char *keyword = next_word(&line);
        if (strcmp(keyword, "end_header") == 0) break;
        if (strcmp(keyword, "format") == 0) {
            declare_format(in, next_word(&line));
            has_format = true;
        } else if (strcmp(keyword, "element") == 0) {
            if (strcmp(next_word(&line), "vertex") == 0) list->vertices = list->count;
            list->elements = grown(list->elements, list->count, sizeof *list->elements);
            list->elements[list->count++] =
                (point_cloud){.count = declared_count(in, next_word(&line))};
        } else if (strcmp(keyword, "property") == 0 && list->count) {
            declare_property(in, line, &list->elements[list->count - 1]);
        } else if (*keyword) {
            refuse(in, "its header has a line that starts with \"%.40s\"", keyword);
        }
    }
    if (!has_format) refuse(in, "its header has no format line");
    if (list->vertices == SIZE_MAX) refuse(in, "it has no element named vertex");
}

static void read_text_number(reader *in, const lanner_tensor *values, size_t index, size_t row) {
    char *word = in->next + strspn(in->next, blanks), *end;
    in->next = word + strcspn(word, " \t\r\n");
    if (word == in->next) {
        refuse(in, word == in->end ? "it is truncated at row %zu" : "row %zu is too short",
               row + 1);
        return;
    }
    char *comma = memchr(word, ',', (size_t)(in->next - word)); /* from a decimal-comma locale */
    if (comma && comma + 1 < in->next) *comma = '.';
    const double number = values->type == LANNER_FLOAT32 ? strtof(word, &end) : strtod(word, &end);
    set_number(values, index, number);
    if (end != in->next || (!holds_floats(values->type) && number_at(values, index) != number))
        refuse(in, "expected a number of type %s in row %zu, found \"%.*s\"",
               lanner_type_name(values->type), row + 1,
               in->next - word < 40 ? (int)(in->next - word) : 40, word);
}

static void read_number(reader *in, const lanner_tensor *values, size_t index, size_t row) {
    const size_t size = lanner_type_size(values->type);
    if (in->encoding == PLY_ASCII) {
        read_text_number(in, values, index, row);
    } else if (size <= (size_t)(in->end - in->next)) {
        copy_number((char *)values->data + index * size, in->next, size, in->encoding);
        in->next += size;
    } else {
        refuse(in, "it is truncated at row %zu", row + 1);
    }
}

/* Room is made as numbers are read, so a count that the file does not back costs nothing. */
static void read_field(reader *in, point_field *field, size_t row) {
    lanner_tensor *values = &field->values;
    double length = 1;
    if (field->length_type) {
        const lanner_tensor counter = ONE(field->length_type);
        read_number(in, &counter, 0, row);
        length = number_at(&counter, 0);
        if (length < 0) refuse(in, "a list in row %zu has a negative length", row + 1);
    }
    for (int64_t i = 0; i < (int64_t)length && !in->problem; i++) {
        const size_t used = (size_t)values->shape[0]++;
        values->data = grown(values->data, used, lanner_type_size(values->type));
        read_number(in, values, used, row);
    }
    if (!field->length_type) return;
    field->list_ends = grown(field->list_ends, row, sizeof *field->list_ends);
    field->list_ends[row] = (size_t)values->shape[0];
}

static void read_rows(reader *in, point_cloud *element) {
    for (size_t row = 0; element->field_count && row < element->count && !in->problem; row++) {
        if (in->encoding == PLY_ASCII) in->next += strspn(in->next, " \t\r\n");
        for (size_t i = 0; i < element->field_count; i++) read_field(in, &element->fields[i], row);
        if (in->encoding == PLY_ASCII && !strchr("\r\n", in->next[strspn(in->next, blanks)]))
            refuse(in, "row %zu is too long", row + 1);
    }
}

static void find_axes(reader *in, point_cloud *cloud) {
    for (size_t axis = 0; axis < 3; axis++) {
        const char name[] = {"xyz"[axis], '\0'};
        size_t i = 0;
        while (i < cloud->field_count &&
               (cloud->fields[i].length_type || strcasecmp(cloud->fields[i].name, name) != 0))
            i++;
        if (i == cloud->field_count) refuse(in, "its vertices have no property %s", name);
        cloud->axes[axis] = i;
    }
}

const char *parse_ply(file_contents contents, point_cloud *cloud) {
    *cloud = (point_cloud){0};
    if (!is_ply(contents)) return "it is not a PLY file";
    reader in = {after_byte_order_mark(contents), contents.bytes + contents.size};
    const char *first_ending = in.next + strcspn(in.next, "\r\n");
    in.bare_returns = first_ending[0] == '\r' && first_ending[1] != '\n';
    header_line(&in);
    element_list list = {.vertices = SIZE_MAX};
    read_header(&in, &list, cloud);
    cloud->encoding = in.encoding;
    for (size_t i = 0; i < list.count; i++) {
        point_cloud *element = &list.elements[i];
        if (i <= list.vertices) read_rows(&in, element);
        if (i == list.vertices) {
            cloud->fields = element->fields;
            cloud->field_count = element->field_count;
            cloud->count = element->count;
        } else {
            cloud->has_faces |= element->count > 0;
            free_cloud(element);
        }
    }
    free(list.elements);
    if (in.encoding == PLY_ASCII && list.vertices + 1 == list.count &&
        !strchr("\x1a", in.next[strspn(in.next, " \t\r\n")]))
        refuse(&in, "it has more than the %zu rows that its header declares", cloud->count);
    find_axes(&in, cloud);
    return in.problem;
}

void free_cloud(point_cloud *cloud) {
    for (size_t i = 0; i < cloud->field_count; i++) {
        free(cloud->fields[i].values.data);
        free(cloud->fields[i].list_ends);
    }
    free(cloud->fields);
    free(cloud->comments);
}

/* ---- Writing ---- */

/* The position in `types` of one that holds this type's values. */
static size_t nearest_type(lanner_type type) {
    if (type == LANNER_BOOL) type = LANNER_UINT8;
    if (type == LANNER_FLOAT16 || type == LANNER_BFLOAT16) type = LANNER_FLOAT32;
    size_t i = 0;
    while (i + 1 < LENGTH_OF(types) && types[i].type != type) i++;
    return i;
}

/* A number that needs no conversion keeps its bits: colours are often packed into floats. */
static void write_number(FILE *stream, const lanner_tensor *values, size_t index,
                         ply_encoding encoding, const char *before) {
    const lanner_tensor number = ONE(types[nearest_type(values->type)].type);
    const size_t size = lanner_type_size(number.type);
    if (number.type == values->type) memcpy(number.data, (char *)values->data + index * size, size);
    else set_number(&number, 0, number_at(values, index));
    char bytes[sizeof(double)];
    copy_number(bytes, number.data, size, encoding);
    if (encoding == PLY_ASCII) fprintf(stream, "%s%s", before, spell_element(&number, 0).text);
    else fwrite(bytes, 1, size, stream);
}

static void write_row(FILE *stream, const point_cloud *cloud, size_t row, ply_encoding encoding) {
    for (size_t i = 0; i < cloud->field_count; i++) {
        const point_field *field = &cloud->fields[i];
        if (!field->length_type) {
            write_number(stream, &field->values, row, encoding, i ? " " : "");
            continue;
        }
        const size_t begin = row ? field->list_ends[row - 1] : 0, end = field->list_ends[row];
        const lanner_tensor length = ONE(field->length_type);
        set_number(&length, 0, (double)(end - begin));
        write_number(stream, &length, 0, encoding, i ? " " : "");
        for (size_t j = begin; j < end; j++) write_number(stream, &field->values, j, encoding, " ");
    }
    if (encoding == PLY_ASCII) fputc('\n', stream);
}

void write_ply(FILE *stream, point_selection points, ply_encoding encoding) {
    const point_cloud *cloud = points.cloud;
    fprintf(stream, "ply\nformat %s 1.0\n", encodings[encoding]);
    for (size_t i = 0; i < cloud->comment_count; i++) fprintf(stream, "%s\n", cloud->comments[i]);
    fprintf(stream, "element vertex %zu\n", points.count);
    for (const point_field *field = cloud->fields; field < cloud->fields + cloud->field_count;
         field++) {
        fputs("property ", stream);
        if (field->length_type)
            fprintf(stream, "list %s ", types[nearest_type(field->length_type)].name);
        fprintf(stream, "%s %s\n", types[nearest_type(field->values.type)].name, field->name);
    }
    fputs("end_header\n", stream);
    for (size_t i = 0; i < points.count; i++)
        write_row(stream, cloud, selected_row(points, i), encoding);
}
