/* Imports a whole model: its inputs and outputs, and for each node the choice between a custom
 * operator, a built-in one and a function. */
#include "import/onnx/scope.h"
#include "import/onnx/sequences.h"
#include "ops/custom.h"

#include <string.h>

static const char *function_key(const onnx_node *source) {
    return source->overload ? source->overload : source->plain.type;
}

static bool is_supported(const onnx_importer *importer, const char *type) {
    return find_name(&importer->operators, type) || find_name(&importer->functions, type) ||
           find_control_operator(type) ||
           find_custom_operator(importer->model->request->options, type);
}

/* Names every operator of the file that is lacking, and not just the one that was met first. */
static void refuse_operators(onnx_importer *importer, const char *first) {
    builder *build = importer->build;
    build->kind = NULL;
    build_fail(build, LANNER_UNSUPPORTED, "unsupported operators: %.80s", first);
    name_table listed = {0};
    bool has_room = set_name(&listed, &importer->memory, first, importer);
    for (size_t i = 0; has_room && i < importer->result->operator_count; i++) {
        const char *type = importer->result->operators[i];
        if (is_supported(importer, type) || find_name(&listed, type)) continue;
        append_error(build->error, ", %.80s", type);
        has_room = set_name(&listed, &importer->memory, type, importer);
    }
}

/* In a function, an attribute may stand for one of the caller's, and is absent if that is. */
static attribute_list resolve_attributes(const onnx_context *context, const onnx_node *source) {
    const lanner_node *plain = &source->plain;
    bool refers = false;
    for (size_t i = 0; source->links && i < plain->attribute_count; i++)
        refers |= source->links[i].reference != NULL;
    if (!refers) return (attribute_list){plain->attributes, plain->attribute_count};
    lanner_attribute *items =
        BUILD_NEW(context->importer->build, lanner_attribute, plain->attribute_count);
    context->importer->work += plain->attribute_count;
    size_t count = 0;
    for (size_t i = 0; items && i < plain->attribute_count; i++) {
        const char *reference = source->links[i].reference;
        const lanner_attribute *found =
            reference ? find_attribute(context->given, reference) : &plain->attributes[i];
        if (!found) found = find_attribute(context->defaults, reference);
        if (!found) continue;
        items[count] = *found;
        items[count++].name = plain->attributes[i].name;
    }
    return (attribute_list){items, count};
}

static void call_function(onnx_importer *importer, const onnx_function *function,
                          const onnx_call *call) {
    const onnx_graph *body = &function->body;
    if (call->input_count > body->input_count || call->output_count > body->output_count)
        build_fail(call->build, LANNER_INVALID_MODEL,
                   "expected at most %zu inputs and %zu outputs, found %zu and %zu",
                   body->input_count, body->output_count, call->input_count, call->output_count);
    if (!enter_nesting(call->build)) return;
    const lanner_node *signature = &function->signature.plain;
    const onnx_context context = {importer,
                                  function->opset,
                                  call->attributes,
                                  {signature->attributes, signature->attribute_count}};
    onnx_scope scope = {&context};
    for (size_t i = 0; i < body->input_count; i++)
        bind_name(&scope, body->inputs[i].tensor.name, operand(call, i));
    import_nodes(&scope, body, body->outputs, call->output_count, call->outputs);
    leave_nesting(call->build);
}

void import_node(const onnx_context *context, const onnx_node *source, onnx_call *call) {
    onnx_importer *importer = context->importer;
    const char *type = source->plain.type;
    call->opset = context->opset;
    call->attributes = resolve_attributes(context, source);
    call->op = find_name(&importer->operators, type);
    const lanner_operator *custom = find_custom_operator(importer->model->request->options, type);
    const onnx_function *function = find_name(&importer->functions, function_key(source));
    control_function *control = find_control_operator(type);
    if (custom)
        emit_custom(call->build, custom, call->attributes.items, call->attributes.count,
                    call->inputs, call->input_count, call->outputs, call->output_count);
    else if (call->op) emit_operator(call);
    else if (control) control(context, source, call);
    else if (function) call_function(importer, function, call);
    else if (build_ok(call->build)) refuse_operators(importer, function_key(source));
}

/* ---- The model's inputs and outputs ---- */

static void index_operators(onnx_importer *importer) {
    builder *build = importer->build;
    for (const onnx_operator *const *table = onnx_operator_tables; *table; table++)
        for (const onnx_operator *op = *table; op->record.name; op++)
            remember_name(build, &importer->operators, &importer->memory, op->record.name,
                          (void *)op);
    for (size_t i = 0; i < importer->model->function_count; i++) {
        onnx_function *function = &importer->model->functions[i];
        remember_name(build, &importer->functions, &importer->memory,
                      function_key(&function->signature), function);
    }
}

static const onnx_declaration *find_declaration(const onnx_declaration *list, size_t count,
                                                const char *name) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(list[i].tensor.name, name) == 0) return &list[i];
    return NULL;
}

static bool defines_name(const onnx_graph *source, const char *name) {
    for (size_t i = 0; i < source->constant_count; i++)
        if (strcmp(source->constants[i].name, name) == 0) return true;
    for (size_t i = 0; i < source->node_count; i++)
        for (size_t j = 0; j < source->nodes[i].plain.output_count; j++)
            if (strcmp(source->nodes[i].plain.outputs[j], name) == 0) return true;
    return false;
}

/* What the file says of a tensor that the caller has named. */
static onnx_declaration declare_option(builder *build, const onnx_graph *source, const char *name) {
    if (!name) name = "";
    const onnx_declaration *found = find_declaration(source->inputs, source->input_count, name);
    if (!*name || (!found && !defines_name(source, name)))
        build_fail(build, LANNER_INVALID_ARGUMENT, "the model has no tensor named \"%s\"", name);
    if (!found) found = find_declaration(source->outputs, source->output_count, name);
    if (found) return *found;
    /* The shapes of intermediate tensors are left out: they are often stale. */
    found = find_declaration(source->intermediates, source->intermediate_count, name);
    return (onnx_declaration){
        {copy_name(build, name), found ? found->tensor.type : LANNER_NO_TYPE, LANNER_UNKNOWN},
        found ? found->foreign : NULL};
}

static lanner_tensor accept_declaration(builder *build, const char *role,
                                        const onnx_declaration *declared) {
    if (declared->foreign)
        build_fail(build, LANNER_UNSUPPORTED, "the %s \"%s\" is of an unsupported kind: %s", role,
                   declared->tensor.name, declared->foreign);
    return declared->tensor;
}

static void note_axis_names(const onnx_declaration *declared, size_t count,
                            imported_model *result) {
    for (size_t i = 0; i < count && result->named_axes; i++) {
        axis_names *names = &result->named_axes[result->named_axes_count++];
        names->tensor = declared[i].tensor.name;
        memcpy(names->axes, declared[i].axis_names, sizeof names->axes);
    }
}

static void import_input(onnx_scope *scope, onnx_declaration declared, imported_model *result) {
    builder *build = scope->context->importer->build;
    const char *name = declared.tensor.name;
    if (!*name || find_name(&scope->names, name))
        build_fail(build, LANNER_INVALID_MODEL, "the input \"%s\" is unnamed or stands twice",
                   name);
    result->inputs[result->graph->input_count] = accept_declaration(build, "input", &declared);
    bind_name(scope, name, add_input(build, name));
}

/* An input that has an initializer is a constant, unless the options name it. */
static void import_inputs(onnx_importer *importer, onnx_scope *scope, imported_model *result) {
    builder *build = importer->build;
    const onnx_graph *source = &importer->model->graph;
    const lanner_options *options = importer->model->request->options;
    name_table constants = {0};
    for (size_t i = 0; i < source->constant_count; i++)
        remember_name(build, &constants, &importer->memory, source->constants[i].name, importer);
    result->inputs = BUILD_NEW(build, lanner_tensor, source->input_count + options->input_count);
    for (size_t i = 0; i < source->input_count && build_ok(build); i++)
        if (!find_name(&constants, source->inputs[i].tensor.name))
            import_input(scope, source->inputs[i], result);
    for (size_t i = 0; i < options->input_count && build_ok(build); i++)
        import_input(scope, declare_option(build, source, options->inputs[i]), result);
}

static void import_outputs(onnx_importer *importer, onnx_scope *scope, imported_model *result) {
    builder *build = importer->build;
    const onnx_graph *source = &importer->model->graph;
    const lanner_options *options = importer->model->request->options;
    const size_t count = options->output_count ? options->output_count : source->output_count;
    if (!count) build_fail(build, LANNER_INVALID_MODEL, "the model has no outputs");
    result->named_axes = BUILD_NEW(build, axis_names, source->input_count + source->output_count);
    note_axis_names(source->inputs, source->input_count, result);
    note_axis_names(source->outputs, source->output_count, result);
    onnx_declaration *wanted = BUILD_NEW(build, onnx_declaration, count);
    value **results = BUILD_NEW(build, value *, count);
    result->outputs = BUILD_NEW(build, lanner_tensor, count);
    for (size_t i = 0; i < count && build_ok(build); i++)
        wanted[i] = options->output_count ? declare_option(build, source, options->outputs[i])
                                          : source->outputs[i];
    if (build_ok(build)) import_nodes(scope, source, wanted, count, results);
    for (size_t i = 0; i < count && build_ok(build); i++) {
        if (results[i] && is_sequence(results[i])) wanted[i].foreign = "sequence";
        result->outputs[i] = accept_declaration(build, "output", &wanted[i]);
        if (!results[i])
            build_fail(build, LANNER_UNSUPPORTED, "the output \"%s\" has no value",
                       wanted[i].tensor.name);
        add_output(build, results[i]);
    }
}

void import_onnx_model(builder *build, const onnx_model *model, imported_model *result) {
    onnx_importer importer = {build, model, result};
    const onnx_context context = {&importer, model->opset};
    onnx_scope scope = {&context};
    result->graph = begin_graph(build);
    index_operators(&importer);
    import_inputs(&importer, &scope, result);
    import_outputs(&importer, &scope, result);
    arena_release(&scope.memory);
    arena_release(&importer.memory);
}
