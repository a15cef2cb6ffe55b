/* Reads the messages of onnx.proto into an onnx_model. */
#include "import/onnx/model.h"
#include "import/onnx/wire.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

/* Field numbers. */
enum { MODEL_PRODUCER = 2, MODEL_DOMAIN = 4, MODEL_VERSION, MODEL_DOC, MODEL_GRAPH, MODEL_OPSET };
enum { MODEL_METADATA = 14, MODEL_FUNCTION = 25, OPSET_DOMAIN = 1, OPSET_VERSION = 2 };
enum { GRAPH_NODE = 1, GRAPH_NAME, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT };
enum { GRAPH_DOC = 10 };
enum { GRAPH_VALUE_INFO = 13, GRAPH_SPARSE = 15, TENSOR_NAME = 8, SPARSE_VALUES = 1 };
enum { NODE_INPUT = 1, NODE_OUTPUT, NODE_NAME, NODE_TYPE, NODE_ATTRIBUTE };
enum { NODE_DOMAIN = 7, NODE_OVERLOAD };
enum { ATTRIBUTE_NAME = 1, ATTRIBUTE_FLOAT, ATTRIBUTE_INT, ATTRIBUTE_TEXT, ATTRIBUTE_TENSOR };
enum { ATTRIBUTE_GRAPH = 6, ATTRIBUTE_FLOATS, ATTRIBUTE_INTS, ATTRIBUTE_TEXTS };
enum { ATTRIBUTE_KIND = 20, ATTRIBUTE_REFERENCE, ATTRIBUTE_SPARSE };
enum { FUNCTION_NAME = 1, FUNCTION_INPUT = 4, FUNCTION_OUTPUT, FUNCTION_NODE = 7 };
enum { FUNCTION_OPSET = 9, FUNCTION_DOMAIN, FUNCTION_DEFAULT, FUNCTION_OVERLOAD = 13 };
enum { INFO_NAME = 1, INFO_TYPE, TYPE_TENSOR = 1, TYPE_SEQUENCE = 4, TYPE_MAP, TYPE_OPTIONAL = 9 };
enum { TYPE_ELEMENT = 1, TYPE_SHAPE, SHAPE_DIMENSION = 1, DIMENSION_SIZE = 1, DIMENSION_NAME };

typedef struct {
    builder *build;
    const onnx_model *model;
    imported_model *facts;
} model_reader;

static void read_graph(model_reader *reader, byte_span message, onnx_graph *source);

static bool is_default_domain(const char *domain) {
    return !*domain || strcmp(domain, "ai.onnx") == 0;
}

static const char *join_texts(builder *build, const char *first, char between, const char *last) {
    const size_t size = strlen(first) + strlen(last) + 2;
    char *joined = BUILD_NEW(build, char, size);
    if (joined) snprintf(joined, size, "%s%c%s", first, between, last);
    return joined ? joined : "";
}

/* Sets the node's type, and the name by which it calls or defines a function. */
static void read_type(builder *build, byte_span message, uint64_t domain_tag, uint64_t name_tag,
                      uint64_t overload_tag, onnx_node *source) {
    const char *domain = last_text(build, message, domain_tag);
    const char *name = last_text(build, message, name_tag);
    const char *overload = last_text(build, message, overload_tag);
    source->plain.type = is_default_domain(domain) ? name : join_texts(build, domain, '.', name);
    if (*overload) source->overload = join_texts(build, source->plain.type, ':', overload);
}

static const char **read_texts(builder *build, byte_span message, uint64_t tag, size_t *count) {
    const char **texts = BUILD_NEW(build, const char *, count_fields(build, message, tag));
    for (cursor field = {build, message}; texts && next_field(&field);)
        if (field.tag == tag) texts[(*count)++] = field_text(&field);
    return texts;
}

static const char *read_lines(builder *build, byte_span message) {
    char *text = BUILD_NEW(build, char, message.size), *end = text;
    for (cursor field = {build, message}; text && next_field(&field);) {
        if (field.tag != ATTRIBUTE_TEXTS || field.kind != WIRE_BYTES) continue;
        if (end != text) *end++ = '\n';
        memcpy(end, field.bytes.bytes, field.bytes.size);
        end += field.bytes.size;
    }
    return text;
}

/* Writers may leave out a single number that is zero. */
static const void *read_list(builder *build, byte_span message, uint64_t tag, wire_kind kind,
                             size_t size, size_t *count) {
    *count = read_numbers(build, message, tag, kind, size, NULL);
    if (tag == ATTRIBUTE_INT || tag == ATTRIBUTE_FLOAT) *count = MAX(*count, 1);
    void *numbers = build_array(build, *count, size);
    if (numbers) read_numbers(build, message, tag, kind, size, numbers);
    return numbers;
}

/* It is copied, as the loader takes constants that no node reads to be dead. */
static const lanner_tensor *read_tensor_attribute(const model_reader *reader, cursor field) {
    builder *build = reader->build;
    const value *decoded =
        read_onnx_tensor(build, reader->model, field.bytes, field.tag == ATTRIBUTE_SPARSE);
    lanner_tensor *tensor = BUILD_NEW(build, lanner_tensor, 1);
    void *data = build_array(build, 1, value_bytes(decoded));
    if (data) *tensor = value_as_tensor(decoded, memcpy(data, decoded->data, value_bytes(decoded)));
    return tensor;
}

/* The field that holds an attribute's value. The oldest files do not state its kind. */
static uint64_t value_tag(builder *build, byte_span message) {
    static const uint8_t tags[] = {[1] = ATTRIBUTE_FLOAT, ATTRIBUTE_INT,   ATTRIBUTE_TEXT,
                                   ATTRIBUTE_TENSOR,      ATTRIBUTE_GRAPH, ATTRIBUTE_FLOATS,
                                   ATTRIBUTE_INTS,        ATTRIBUTE_TEXTS, [11] = ATTRIBUTE_SPARSE};
    const uint64_t kind = last_field(build, message, ATTRIBUTE_KIND).number;
    if (kind) return kind < COUNT_OF(tags) ? tags[kind] : 0;
    for (cursor field = {build, message}; next_field(&field);)
        if (field.tag >= ATTRIBUTE_FLOAT && field.tag <= ATTRIBUTE_TEXTS) return field.tag;
    return 0;
}

static void read_attribute(model_reader *reader, byte_span message, lanner_attribute *attribute,
                           attribute_link *link) {
    builder *build = reader->build;
    attribute->name = last_text(build, message, ATTRIBUTE_NAME);
    const char *reference = last_text(build, message, ATTRIBUTE_REFERENCE);
    if (*reference) {
        link->reference = reference;
        return;
    }
    const uint64_t tag = value_tag(build, message);
    onnx_graph *subgraph;
    switch (tag) {
    case ATTRIBUTE_FLOAT:
    case ATTRIBUTE_FLOATS:
        attribute->floats = read_list(build, message, tag, WIRE_FIXED32, 4, &attribute->count);
        break;
    case ATTRIBUTE_INT:
    case ATTRIBUTE_INTS:
        attribute->integers = read_list(build, message, tag, WIRE_VARINT, 8, &attribute->count);
        break;
    case ATTRIBUTE_TEXT: attribute->text = last_text(build, message, tag); break;
    case ATTRIBUTE_TEXTS: attribute->text = read_lines(build, message); break;
    case ATTRIBUTE_TENSOR:
    case ATTRIBUTE_SPARSE:
        attribute->tensor = read_tensor_attribute(reader, last_field(build, message, tag));
        break;
    case ATTRIBUTE_GRAPH:
        link->graph = subgraph = BUILD_NEW(build, onnx_graph, 1);
        if (!enter_nesting(build)) break;
        read_graph(reader, last_field(build, message, tag).bytes, subgraph);
        leave_nesting(build);
        break;
    default: break;
    }
}

static void read_attributes(model_reader *reader, byte_span message, uint64_t tag,
                            onnx_node *source) {
    builder *build = reader->build;
    const size_t count = count_fields(build, message, tag);
    if (count > MAX_ATTRIBUTES)
        build_fail(build, LANNER_LIMIT_EXCEEDED, "a node has more than %d attributes",
                   MAX_ATTRIBUTES);
    lanner_attribute *attributes = BUILD_NEW(build, lanner_attribute, count);
    attribute_link *links = BUILD_NEW(build, attribute_link, count);
    source->plain.attributes = attributes;
    source->plain.attribute_count = count;
    source->links = links;
    for (cursor field = {build, message}; next_field(&field);)
        if (field.tag == tag) read_attribute(reader, field.bytes, attributes++, links++);
}

/* Takes the tensor of a Constant node as an initializer, so that it too is borrowed in place. */
static bool read_as_constant(builder *build, byte_span message, const lanner_node *plain,
                             onnx_graph *source) {
    if (strcmp(plain->type, "Constant") != 0 || plain->output_count != 1) return false;
    const byte_span attribute = last_field(build, message, NODE_ATTRIBUTE).bytes;
    const uint64_t tag = value_tag(build, attribute);
    const byte_span tensor = last_field(build, attribute, tag).bytes;
    if ((tag != ATTRIBUTE_TENSOR && tag != ATTRIBUTE_SPARSE) || !tensor.size) return false;
    source->constants[source->constant_count++] =
        (onnx_constant){plain->outputs[0], tensor, tag == ATTRIBUTE_SPARSE};
    return true;
}

static void read_node(model_reader *reader, byte_span message, onnx_graph *source) {
    builder *build = reader->build;
    onnx_node read = {0};
    read_type(build, message, NODE_DOMAIN, NODE_TYPE, NODE_OVERLOAD, &read);
    read.plain.name = last_text(build, message, NODE_NAME);
    read.plain.inputs = read_texts(build, message, NODE_INPUT, &read.plain.input_count);
    read.plain.outputs = read_texts(build, message, NODE_OUTPUT, &read.plain.output_count);
    append_text(build, &reader->facts->operators, &reader->facts->operator_count, read.plain.type);
    if (read_as_constant(build, message, &read.plain, source)) return;
    read_attributes(reader, message, NODE_ATTRIBUTE, &read);
    find_captures(build, &read);
    source->nodes[source->node_count++] = read;
}

/* Room for so many things of one kind; NULL if there are too many. */
static void *bounded_array(builder *build, size_t count, size_t size) {
    if (count > MAX_NODES)
        build_fail(build, LANNER_LIMIT_EXCEEDED, "the model has more than %d nodes or tensors",
                   MAX_NODES);
    return build_array(build, count, size);
}

static void read_nodes(model_reader *reader, byte_span message, uint64_t tag, size_t initializers,
                       onnx_graph *source) {
    builder *build = reader->build;
    const size_t count = count_fields(build, message, tag);
    bounded_array(build, reader->facts->operator_count + count, 0);
    source->nodes = bounded_array(build, count, sizeof(onnx_node));
    source->constants = bounded_array(build, count + initializers, sizeof(onnx_constant));
    for (cursor field = {build, message}; next_field(&field);)
        if (field.tag == tag) read_node(reader, field.bytes, source);
}

static void read_shape(builder *build, byte_span message, onnx_declaration *declared) {
    lanner_tensor *tensor = &declared->tensor;
    if (count_fields(build, message, SHAPE_DIMENSION) > MAX_RANK) {
        _Static_assert(MAX_RANK == 8, "the message names the limit");
        declared->foreign = "a tensor of more than 8 axes";
        return;
    }
    tensor->rank = 0;
    for (cursor field = {build, message}; next_field(&field);) {
        if (field.tag != SHAPE_DIMENSION) continue;
        const cursor size = last_field(build, field.bytes, DIMENSION_SIZE);
        if (last_field(build, field.bytes, DIMENSION_NAME).bytes.size)
            declared->axis_names[tensor->rank] = last_text(build, field.bytes, DIMENSION_NAME);
        tensor->shape[tensor->rank++] =
            size.tag && (int64_t)size.number >= 0 ? (int64_t)size.number : LANNER_UNKNOWN;
    }
}

static onnx_declaration read_declaration(builder *build, byte_span message) {
    onnx_declaration declared = {{last_text(build, message, INFO_NAME), .rank = LANNER_UNKNOWN}};
    byte_span type = last_field(build, message, INFO_TYPE).bytes;
    const cursor optional = last_field(build, type, TYPE_OPTIONAL);
    if (optional.tag) type = last_field(build, optional.bytes, TYPE_ELEMENT).bytes;
    if (last_field(build, type, TYPE_SEQUENCE).tag) declared.foreign = "sequence";
    if (last_field(build, type, TYPE_MAP).tag) declared.foreign = "map";
    const byte_span tensor = last_field(build, type, TYPE_TENSOR).bytes;
    const uint64_t element = last_field(build, tensor, TYPE_ELEMENT).number;
    if (!foreign_type_name(element)) declared.tensor.type = (lanner_type)element;
    else if (element) declared.foreign = foreign_type_name(element);
    const cursor shape = last_field(build, tensor, TYPE_SHAPE);
    if (shape.tag) read_shape(build, shape.bytes, &declared);
    return declared;
}

/* A function's inputs and outputs are `bare` names. */
static onnx_declaration *read_declarations(builder *build, byte_span message, uint64_t tag,
                                           bool bare, size_t *count) {
    onnx_declaration *list =
        bounded_array(build, count_fields(build, message, tag), sizeof(onnx_declaration));
    for (cursor field = {build, message}; next_field(&field);)
        if (field.tag == tag)
            list[(*count)++] = bare ? (onnx_declaration){{field_text(&field)}}
                                    : read_declaration(build, field.bytes);
    return list;
}

static void read_graph(model_reader *reader, byte_span message, onnx_graph *source) {
    builder *build = reader->build;
    read_nodes(reader, message, GRAPH_NODE,
               count_fields(build, message, GRAPH_INITIALIZER) +
                   count_fields(build, message, GRAPH_SPARSE),
               source);
    for (cursor field = {build, message}; next_field(&field);) {
        const bool is_sparse = field.tag == GRAPH_SPARSE;
        if (field.tag != GRAPH_INITIALIZER && !is_sparse) continue;
        const byte_span named =
            is_sparse ? last_field(build, field.bytes, SPARSE_VALUES).bytes : field.bytes;
        source->constants[source->constant_count++] =
            (onnx_constant){last_text(build, named, TENSOR_NAME), field.bytes, is_sparse};
    }
    source->inputs = read_declarations(build, message, GRAPH_INPUT, false, &source->input_count);
    source->outputs = read_declarations(build, message, GRAPH_OUTPUT, false, &source->output_count);
}

static int read_opset(builder *build, byte_span message, uint64_t tag, int opset) {
    for (cursor field = {build, message}; next_field(&field);)
        if (field.tag == tag && is_default_domain(last_text(build, field.bytes, OPSET_DOMAIN)))
            opset = (int)MIN(last_field(build, field.bytes, OPSET_VERSION).number, INT_MAX);
    return opset;
}

static void read_function(model_reader *reader, byte_span message, onnx_function *function) {
    builder *build = reader->build;
    onnx_graph *body = &function->body;
    read_type(build, message, FUNCTION_DOMAIN, FUNCTION_NAME, FUNCTION_OVERLOAD,
              &function->signature);
    read_attributes(reader, message, FUNCTION_DEFAULT, &function->signature);
    function->opset = read_opset(build, message, FUNCTION_OPSET, reader->model->opset);
    read_nodes(reader, message, FUNCTION_NODE, 0, body);
    body->inputs = read_declarations(build, message, FUNCTION_INPUT, true, &body->input_count);
    body->outputs = read_declarations(build, message, FUNCTION_OUTPUT, true, &body->output_count);
}

static void read_properties(builder *build, byte_span message, byte_span graph_message,
                            imported_model *facts) {
    const char *version =
        name_from_number(build, (int64_t)last_field(build, message, MODEL_VERSION).number);
    const lanner_property own[] = {
        {"format", "onnx"},
        {"producer", last_text(build, message, MODEL_PRODUCER)},
        {"graph", last_text(build, graph_message, GRAPH_NAME)},
        {"graph description", last_text(build, graph_message, GRAPH_DOC)},
        {"domain", last_text(build, message, MODEL_DOMAIN)},
        {"description", last_text(build, message, MODEL_DOC)},
        {"version", count_fields(build, message, MODEL_VERSION) ? version : ""}};
    lanner_property *list = bounded_array(
        build, COUNT_OF(own) + count_fields(build, message, MODEL_METADATA), sizeof *list);
    if (!list) return;
    facts->properties = list;
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (*own[i].text) list[facts->property_count++] = own[i];
    for (cursor field = {build, message}; next_field(&field);) {
        if (field.tag != MODEL_METADATA) continue;
        const lanner_property entry = read_entry(build, field.bytes);
        list[facts->property_count++] =
            (lanner_property){join_texts(build, "user", '.', entry.key), entry.text};
    }
}

static void read_model(builder *build, onnx_model *model, imported_model *facts) {
    model_reader reader = {build, model, facts};
    const byte_span message = model->request->model;
    const cursor main_graph = last_field(build, message, MODEL_GRAPH);
    if (main_graph.kind != WIRE_BYTES)
        build_fail(build, LANNER_INVALID_MODEL, "the file is %s",
                   message.size ? "truncated or is not an ONNX model: it has no graph" : "empty");
    if (!count_fields(build, message, MODEL_OPSET))
        build_fail(build, LANNER_INVALID_MODEL,
                   "the file is truncated or is not an ONNX model: it names no opset");
    model->opset = read_opset(build, message, MODEL_OPSET, NEWEST_OPSET);
    read_properties(build, message, main_graph.bytes, facts);
    read_graph(&reader, main_graph.bytes, &model->graph);
    const lanner_options *options = model->request->options;
    if (options->input_count || options->output_count)
        model->graph.intermediates = read_declarations(build, main_graph.bytes, GRAPH_VALUE_INFO,
                                                       false, &model->graph.intermediate_count);
    model->functions =
        bounded_array(build, count_fields(build, message, MODEL_FUNCTION), sizeof(onnx_function));
    for (cursor field = {build, message}; next_field(&field);)
        if (field.tag == MODEL_FUNCTION)
            read_function(&reader, field.bytes, &model->functions[model->function_count++]);
}

void import_onnx(builder *build, const import_request *request, imported_model *model) {
    onnx_model source = {.request = request, .external_files = &(name_table){0}};
    read_model(build, &source, model);
    const logger log = {request->options->log, request->options->log_context};
    if (build_ok(build) && source.opset > NEWEST_OPSET)
        log_message(&log, LANNER_LOG_WARNING,
                    "the model uses opset %d; its operators are read as those of opset %d",
                    source.opset, NEWEST_OPSET);
    if (build_ok(build)) import_onnx_model(build, &source, model);
}
