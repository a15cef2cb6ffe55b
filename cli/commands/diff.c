/* lanner diff: runs a model two ways and finds the layer where they part. */
#include "inputs.h"
#include "numbers.h"
#include "pictures/pictures.h"
#include "text.h"

#include <math.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

static struct {
    const char *against;
    double tolerance;
    bool json;
} settings = {.against = "reference", .tolerance = NAN};

static const command_option options[] = {
    {"against", 'a', "WAY", "reference (default), DEVICE, PRECISION or DEVICE,PRECISION",
     .text = &settings.against},
    {"tolerance", 0, "SHARE", "the error allowed (default: 2e-4 in fp32, else 0.05)",
     .number = &settings.tolerance},
    {"json", 0, NULL, "print JSON", .flag = &settings.json},
    {0}};

/* One tensor, as the two ways computed it. */
typedef struct {
    const char *step, *kind, *kernel, *shape;
    double largest_error;
    double error; /* over the largest expected magnitude; infinite if the two are not comparable */
} comparison;

typedef struct {
    text_list tensors;
    comparison *rows; /* one for each tensor */
} comparison_list;

static comparison *add_comparison(comparison_list *list, const char *tensor) {
    list->rows = keep_growing(list->rows, list->tensors.count, sizeof *list->rows);
    add_text(&list->tensors, keep_text("%s", tensor));
    return &list->rows[list->tensors.count - 1];
}

static int compare_names(const void *left, const void *right) { return strcmp(left, right); }

/* A step comes again for each item of a batch that is run item by item. */
static void note_step(void *context, const lanner_step *step) {
    static void *seen;
    comparison_list *layers = context;
    if (!step->output || tfind(step->output, &seen, compare_names)) return;
    if (!tsearch(keep_text("%s", step->output), &seen, compare_names)) die("out of memory");
    *add_comparison(layers, step->output) = (comparison){
        keep_text("%s", step->name), keep_text("%s", step->kind), keep_text("%s", step->kernel)};
}

/* A tensor inside a subgraph or a function has a name but cannot be asked for. Adds those of
 * `count` layers that can be to `kept`, and finds the others by halving. */
static void keep_reachable(const model_session *session, const char *const *tensors,
                           const comparison *rows, size_t count, comparison_list *kept) {
    if (count == 0) return;
    lanner_options probe = session->options;
    probe.outputs = tensors;
    probe.output_count = count;
    probe.log = NULL;
    lanner_model *model = NULL;
    if (lanner_load(session->path, &probe, &model, NULL) == LANNER_OK) {
        for (size_t i = 0; i < count; i++) *add_comparison(kept, tensors[i]) = rows[i];
    } else if (count > 1) {
        const size_t half = count / 2;
        keep_reachable(session, tensors, rows, half, kept);
        keep_reachable(session, tensors + half, rows + half, count - half, kept);
    }
    lanner_model_free(model);
}

/* Bytes between calibrated layers have no names, so those layers are listed from the float model.
 */
static comparison_list list_layers(model_session *subject) {
    const lanner_options asked = subject->options;
    if (asked.calibration) {
        subject->options.calibration = NULL;
        subject->options.precision = "fp32";
        load_session(subject);
    }
    comparison_list steps = {0}, layers = {0};
    run_session(subject, &(lanner_run_options){.profile = note_step, .context = &steps});
    subject->options = asked;
    for (size_t i = 0; asked.calibration && i < steps.tensors.count; i++) steps.rows[i].kernel = "";
    keep_reachable(subject, steps.tensors.items, steps.rows, steps.tensors.count, &layers);
    return layers;
}

static void compare(const lanner_tensor *expected, const lanner_tensor *found, comparison *row) {
    row->shape = readable_shape(found);
    if (strcmp(row->shape, readable_shape(expected)) != 0) {
        row->shape = keep_text("%s, not %s", row->shape, readable_shape(expected));
        row->largest_error = row->error = INFINITY;
        return;
    }
    double scale = 0, largest = 0;
    for (size_t i = 0, count = lanner_tensor_count(found); i < count; i++) {
        const double a = number_at(expected, i), b = number_at(found, i);
        if (isfinite(a)) scale = fmax(scale, fabs(a));
        if (a == b || (isnan(a) && isnan(b))) continue;
        largest = isnan(a - b) ? INFINITY : fmax(largest, fabs(a - b));
    }
    row->largest_error = largest;
    row->error = largest > 0 ? largest / scale : 0;
}

static void run_both(model_session *baseline, model_session *subject, comparison_list *list) {
    if (!list->tensors.count) return;
    model_session *sessions[] = {baseline, subject};
    for (size_t i = 0; i < LENGTH_OF(sessions); i++) {
        sessions[i]->options.outputs = list->tensors.items;
        sessions[i]->options.output_count = list->tensors.count;
        load_session(sessions[i]);
        run_session(sessions[i], NULL);
    }
    for (size_t i = 0; i < list->tensors.count; i++)
        compare(&baseline->outputs[i], &subject->outputs[i], &list->rows[i]);
}

/* ---- The two ways ---- */

static lanner_options baseline_options(lanner_options way) {
    way.precision = "fp32";
    way.device = "cpu";
    for (char *rest = keep_text("%s", settings.against); rest;) {
        const char *word = strsep(&rest, ",");
        if (strcmp(word, "reference") == 0) way.reference = true;
        else if (strcmp(word, "cpu") == 0 || strncmp(word, "vulkan", strlen("vulkan")) == 0)
            way.device = word;
        else way.precision = word;
    }
    if (strcmp(way.precision, "int8") != 0) way.calibration = NULL;
    return way;
}

static const char *name_way(const lanner_options *way) {
    return way->reference ? "the reference kernels"
                          : keep_text("%s on %s", precision_of(way), way->device);
}

/* ---- Printing ---- */

static size_t first_parting(const comparison_list *list) {
    size_t i = 0;
    while (i < list->tensors.count && list->rows[i].error <= settings.tolerance) i++;
    return i;
}

static void print_rows(const comparison_list *list, bool are_layers) {
    const size_t parting = first_parting(list);
    text_table table = {"llllrrll", .headed = true};
    ADD_ROW(&table, are_layers ? "tensor" : "output", are_layers ? "operator" : "",
            are_layers ? "kernel" : "", "shape", "max error", "relative", "", "");
    for (size_t i = 0; i < list->tensors.count; i++) {
        const comparison *row = &list->rows[i];
        const char *mark = row->error <= settings.tolerance ? "" : "over";
        /* The bar gains a column for each power of ten from 1e-8 to 1. */
        ADD_ROW(&table, list->tensors.items[i], row->kind, row->kernel, row->shape,
                keep_text("%.2e", row->largest_error), keep_text("%.2e", row->error),
                readable_bar(1 + log10(row->error) / 8, 8),
                are_layers && i == parting ? "<- they part here" : mark);
    }
    print_table(&table);
    putchar('\n');
}

static const char *verdict(const comparison_list *layers, const comparison_list *outputs) {
    const size_t parting = first_parting(layers);
    const bool outputs_agree = first_parting(outputs) == outputs->tensors.count;
    if (parting == layers->tensors.count)
        return outputs_agree ? "They agree" : "The outputs differ, though no single layer does";
    const comparison *row = &layers->rows[parting];
    return keep_text("%s at %s \"%s\", in tensor \"%s\"",
                     outputs_agree ? "The outputs agree, but on the way they part" : "They part",
                     row->kind, row->step, layers->tensors.items[parting]);
}

static void print_json_rows(const char *before, const comparison_list *list) {
    printf("%s[", before);
    for (size_t i = 0; i < list->tensors.count; i++) {
        const comparison *row = &list->rows[i];
        print_json_text(stdout,
                        i ? ",\n  {\"tensor\": " : "\n  {\"tensor\": ", list->tensors.items[i]);
        print_json_text(stdout, ", \"step\": ", row->step);
        print_json_text(stdout, ", \"operator\": ", row->kind);
        print_json_number(stdout, ", \"max_error\": ", row->largest_error);
        print_json_number(stdout, ", \"relative_error\": ", row->error);
        printf(", \"agrees\": %s}", row->error <= settings.tolerance ? "true" : "false");
    }
    putchar(']');
}

static void print_report(const char *title, const comparison_list *layers,
                         const comparison_list *outputs) {
    if (settings.json) {
        print_json_number(stdout, "{\"tolerance\": ", settings.tolerance);
        print_json_rows(",\n \"layers\": ", layers);
        print_json_rows(",\n \"outputs\": ", outputs);
        puts("}");
        return;
    }
    print_title(title);
    putchar('\n');
    print_rows(layers, true);
    print_rows(outputs, false);
    print_title(keep_text("%s (tolerance %g).", verdict(layers, outputs), settings.tolerance));
}

static int run(text_list operands) {
    model_session subject = {operands.items[0], chosen_options()};
    load_session(&subject);
    gather_inputs(&subject, operands.items + 1, operands.count - 1, INPUTS_MADE_UP);
    model_session baseline = {subject.path, baseline_options(subject.options),
                              .inputs = subject.inputs, .input_count = subject.input_count};
    const bool exact = strcmp(precision_of(&subject.options), "fp32") == 0 &&
                       strcmp(baseline.options.precision, "fp32") == 0;
    if (isnan(settings.tolerance)) settings.tolerance = exact ? 2e-4 : 0.05;

    comparison_list layers = list_layers(&subject), outputs = {0};
    for (size_t i = 0; i < subject.output_count; i++)
        add_comparison(&outputs, subject.outputs[i].name);
    /* Asking for every layer changes the plan, so the outputs are compared on the usual one. */
    run_both(&baseline, &subject, &outputs);
    run_both(&baseline, &subject, &layers);

    print_report(keep_text("%s against %s, for %s", name_way(&subject.options),
                           name_way(&baseline.options), describe_inputs(&subject)),
                 &layers, &outputs);
    close_session(&baseline);
    close_session(&subject);
    return first_parting(&outputs) == outputs.tensors.count ? EXIT_SUCCESS : EXIT_FAILURE;
}

const subcommand diff_command = {
    .name = "diff",
    .summary = "Run a model two ways and show the layer where they part",
    .operands = "MODEL [[NAME=]FILE]...",
    .least_operands = 1,
    .details = "Compares the way that --precision and --device choose with that of --against,\n"
               "after every step. An error is relative to the largest magnitude in its tensor.\n"
               "The status is 1 if an output is over the tolerance. Inputs are given as for\n"
               "lanner run; those left out are random.\n",
    .examples = "  lanner diff model.onnx\n"
                "  lanner diff model.onnx cat.jpg --precision bf16 --against fp32\n"
                "  lanner diff model.onnx --device vulkan --against cpu\n",
    .options = {options, input_options, shape_options, model_options, picture_options},
    .run = run,
};
