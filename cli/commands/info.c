/* lanner info: what a model takes, gives, is made of and costs. */
#include "inputs.h"
#include "text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool as_json, lists_devices;

static const command_option options[] = {
    {"json", 0, NULL, "print JSON", .flag = &as_json},
    {"devices", 0, NULL, "list the GPUs instead of a model", .flag = &lists_devices},
    {0}};

typedef struct {
    lanner_summary summary;
    lanner_error error; /* why there is no summary */
    size_t steps;
    bool on_gpu;
    text_table left_to_cpu; /* the name and operator of each step that the GPU does not take */
} plan_facts;

static void count_step(void *context, const lanner_step *step) {
    plan_facts *plan = context;
    plan->steps++;
    if (plan->on_gpu && strcmp(step->device, "cpu") == 0)
        ADD_ROW(&plan->left_to_cpu, keep_text("%s", step->name), keep_text("%s", step->kind));
}

/* ---- For people ---- */

static void print_section(const char *title, const text_table *table) {
    if (!table->cells.count) return;
    putchar('\n');
    print_title(title);
    print_table(table);
}

static const char *shape_with_names(const lanner_model *model, const lanner_tensor *tensor) {
    if (tensor->rank < 0) return readable_shape(tensor);
    const char *sizes = "";
    for (int axis = 0; axis < tensor->rank; axis++) {
        const char *size = lanner_axis_name(model, tensor->name, axis);
        if (tensor->shape[axis] >= 0) size = keep_text("%" PRId64, tensor->shape[axis]);
        sizes = keep_text("%s%s%s", sizes, axis ? ", " : "", size ? size : "?");
    }
    return keep_text("[%s]", sizes);
}

static void print_tensors(const lanner_model *model, const char *title,
                          const lanner_tensor *tensors, size_t count) {
    text_table table = {"lll", "  "};
    for (size_t i = 0; i < count; i++)
        ADD_ROW(&table, tensors[i].name, lanner_type_name(tensors[i].type),
                shape_with_names(model, &tensors[i]));
    print_section(title, &table);
}

static void print_operators(const lanner_model *model) {
    size_t count, total = 0;
    const lanner_operator_count *operators = lanner_operator_counts(model, &count);
    text_table table = {"lr", "  "};
    for (size_t i = 0; i < count; i++) {
        ADD_ROW(&table, operators[i].name, keep_text("%zu", operators[i].count));
        total += operators[i].count;
    }
    print_section(keep_text("Operators (%zu, all supported)", total), &table);
}

static void print_plan(const model_session *session, const plan_facts *plan) {
    const lanner_summary *summary = &plan->summary;
    const char *more = summary->partial ? ", and more that depend on the data" : "";
    text_table table = {"ll", "  "};
    ADD_ROW(&table, "setup", describe_setup(session, summary));
    ADD_ROW(&table, "steps", keep_text("%zu%s", plan->steps, more));
    ADD_ROW(&table, "multiply-adds",
            keep_text("%s%s", readable_count((double)summary->multiply_adds), more));
    ADD_ROW(&table, "memory for weights", readable_bytes(summary->weight_bytes));
    ADD_ROW(&table, "memory for a run", readable_bytes(summary->workspace_bytes));
    print_section(keep_text("Plan for %s", describe_inputs(session)), &table);
    print_section("Steps that run on the CPU", &plan->left_to_cpu);
}

static void print_report(const model_session *session, const plan_facts *plan) {
    enum { LONGEST_PROPERTY = 200 };
    print_title(keep_text("%s%s", session->path, session->zero_weights ? " (no weights)" : ""));
    size_t count;
    const lanner_property *properties = lanner_properties(session->model, &count);
    text_table table = {"ll", "  "};
    for (size_t i = 0; i < count; i++) {
        const char *text = properties[i].text;
        ADD_ROW(&table, properties[i].key,
                strlen(text) > LONGEST_PROPERTY ? keep_text("%.*s...", LONGEST_PROPERTY, text)
                                                : text);
    }
    print_table(&table);
    const lanner_tensor *tensors = lanner_inputs(session->model, &count);
    print_tensors(session->model, "Inputs", tensors, count);
    tensors = lanner_outputs(session->model, &count);
    print_tensors(session->model, "Outputs", tensors, count);
    print_operators(session->model);
    if (plan->error.status == LANNER_OK) print_plan(session, plan);
}

/* ---- For programs ---- */

static void print_json_report(const model_session *session, const plan_facts *plan) {
    print_json_text(stdout, "{\"model\": ", session->path);
    size_t count;
    const lanner_property *properties = lanner_properties(session->model, &count);
    fputs(",\n \"properties\": {", stdout);
    for (size_t i = 0; i < count; i++) {
        print_json_text(stdout, i ? ", " : "", properties[i].key);
        print_json_text(stdout, ": ", properties[i].text);
    }
    const lanner_tensor *tensors = lanner_inputs(session->model, &count);
    print_json_tensors("},\n \"inputs\": ", tensors, count);
    tensors = lanner_outputs(session->model, &count);
    print_json_tensors(",\n \"outputs\": ", tensors, count);
    const lanner_operator_count *operators = lanner_operator_counts(session->model, &count);
    fputs(",\n \"operators\": {", stdout);
    for (size_t i = 0; i < count; i++) {
        print_json_text(stdout, i ? ", " : "", operators[i].name);
        printf(": %zu", operators[i].count);
    }
    if (plan->error.status != LANNER_OK) {
        puts("},\n \"plan\": null}");
        return;
    }
    const lanner_summary *summary = &plan->summary;
    print_json_tensors("},\n \"plan\": {\"inputs\": ", session->inputs, session->input_count);
    print_json_number(stdout, ", \"multiply_adds\": ", (double)summary->multiply_adds);
    if (plan->on_gpu) {
        const text_list *cells = &plan->left_to_cpu.cells;
        fputs(", \"cpu_steps\": [", stdout);
        for (size_t i = 0; i < cells->count; i += 2) {
            print_json_text(stdout, i ? ", {\"name\": " : "{\"name\": ", cells->items[i]);
            print_json_text(stdout, ", \"operator\": ", cells->items[i + 1]);
            putchar('}');
        }
        putchar(']');
    }
    printf(", \"steps\": %zu, \"partial\": %s, \"weight_bytes\": %zu, \"workspace_bytes\": %zu}}\n",
           plan->steps, summary->partial ? "true" : "false", summary->weight_bytes,
           summary->workspace_bytes);
}

/* ---- GPUs ---- */

static void print_json_devices(const lanner_device *devices, size_t count) {
    putchar('[');
    for (const lanner_device *gpu = devices; gpu < devices + count; gpu++) {
        print_json_text(stdout, gpu > devices ? ",\n {\"device\": " : "{\"device\": ", gpu->device);
        print_json_text(stdout, ", \"name\": ", gpu->name);
        printf(", \"kind\": \"%s\", \"memory_bytes\": %zu, \"fp16\": %s, \"cooperative_matrices\": "
               "%s}",
               gpu->kind, (size_t)gpu->memory_bytes, gpu->fp16 ? "true" : "false",
               gpu->cooperative_matrices ? "true" : "false");
    }
    puts("]");
}

static int list_devices(void) {
    lanner_device devices[64];
    size_t count;
    lanner_error error;
    require(lanner_devices(devices, LENGTH_OF(devices), &count, &error), &error);
    if (count > LENGTH_OF(devices)) count = LENGTH_OF(devices);
    text_table table = {"lllrl", .headed = true};
    ADD_ROW(&table, "device", "name", "kind", "memory", "fp16");
    for (const lanner_device *gpu = devices; gpu < devices + count; gpu++)
        ADD_ROW(&table, gpu->device, gpu->name, gpu->kind, readable_bytes(gpu->memory_bytes),
                gpu->cooperative_matrices ? "cooperative matrices"
                : gpu->fp16               ? "storage"
                                          : "no");
    if (as_json) print_json_devices(devices, count);
    else if (count) print_table(&table);
    else puts("No GPU with a Vulkan driver was found.");
    return EXIT_SUCCESS;
}

static int run(text_list operands) {
    if (operands.count != !lists_devices)
        die_of_usage(
            "expected lanner info MODEL, or lanner info --devices; see lanner info --help");
    if (lists_devices) return list_devices();
    model_session session = {operands.items[0], chosen_options(), .weights_optional = true};
    load_session(&session);
    gather_inputs(&session, NULL, 0, INPUTS_DESCRIBED);
    plan_facts plan = {.on_gpu = strcmp(session.options.device, "cpu") != 0,
                       .left_to_cpu = {"ll", "  "}};
    plan.error.status = lanner_describe(session.model, session.inputs, session.input_count,
                                        &plan.summary, count_step, &plan, &plan.error);
    if (as_json) print_json_report(&session, &plan);
    else print_report(&session, &plan);
    /* A shape that was only guessed may not suit a sound model. */
    const bool wrong_guess = plan.error.status == LANNER_INVALID_SHAPE;
    if (plan.error.status != LANNER_OK)
        complain("there is no plan for %s%s: %s", describe_inputs(&session),
                 wrong_guess ? " (try --shape)" : "", plan.error.message);
    close_session(&session);
    return plan.error.status == LANNER_OK || wrong_guess ? EXIT_SUCCESS : EXIT_FAILURE;
}

const subcommand info_command = {
    .name = "info",
    .summary = "Show a model's inputs, outputs, operators, work and memory",
    .operands = "MODEL",
    .most_operands = 1,
    .details = "Work and memory are those of a plan for the shapes shown; nothing is run. If the\n"
               "model has operators that Lanner lacks, they are all listed and the status is 1.\n",
    .examples = "  lanner info model.onnx\n"
                "  lanner info detector.param --shape 1,3,480,640 --json\n"
                "  lanner info --devices\n",
    .options = {options, input_options, shape_options, model_options},
    .run = run,
};
