/* lanner calibrate: finds how a float model is best made int8, from samples of its input. */
#include "files.h"
#include "inputs.h"
#include "pictures/pictures.h"
#include "text.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

static const char *table_path;
static double most_percent = 5;

static const command_option options[] = {
    {"output", 'o', "FILE", "the table to write (default: MODEL, ending in .calibration)",
     .text = &table_path},
    {"most-error", 0, "PERCENT", "leave a layer in float if int8 changes it more (default: 5)",
     .number = &most_percent},
    {0}};

typedef struct {
    model_session session;
    text_list files; /* for each sample, one for each input */
    size_t per_sample, failures, layers, quantized;
    text_table report;
} calibration_run;

static lanner_status read_sample(void *context, size_t index, const lanner_tensor **inputs,
                                 size_t *count) {
    calibration_run *work = context;
    model_session *session = &work->session;
    for (size_t i = 0; i < session->input_count; i++) lanner_tensor_free(&session->inputs[i]);
    gather_inputs(session, work->files.items + index * work->per_sample, work->per_sample,
                  INPUTS_REQUIRED);
    *inputs = session->inputs;
    *count = session->input_count;
    return LANNER_OK;
}

static bool tell_progress(void *context, size_t done, size_t total) {
    (void)context;
    show_progress(done, total, "runs");
    return true;
}

static void note_layer(void *context, const lanner_layer_report *layer) {
    calibration_run *work = context;
    ADD_ROW(&work->report, keep_text("%s", layer->name), keep_text("%.2f%%", 100 * layer->error),
            layer->is_int8 ? "int8" : "float");
    work->layers++;
    work->quantized += layer->is_int8;
}

static const char *default_table_path(const char *model) {
    const char *dot = strrchr(model, '.');
    const size_t stem = dot && !strchr(dot, '/') ? (size_t)(dot - model) : strlen(model);
    return keep_text("%.*s.calibration", (int)stem, model);
}

/* With several inputs, leaving a file out would shift the rest to the wrong ones. */
static void add_sample(calibration_run *work, const char *path) {
    picture_problem problem;
    if (work->per_sample > 1 || !is_picture_name(path) || check_picture(path, &problem)) {
        add_text(&work->files, path);
        return;
    }
    complain("%s: %s", path, problem.text);
    work->failures++;
}

static void list_samples(calibration_run *work, text_list operands) {
    lanner_inputs(work->session.model, &work->per_sample);
    text_list paths = {0};
    for (size_t i = 1; i < operands.count; i++) {
        const text_list found = is_folder(operands.items[i]) ? find_pictures(operands.items + i, 1)
                                                             : (text_list){operands.items + i, 1};
        for (size_t j = 0; j < found.count; j++) add_text(&paths, found.items[j]);
    }
    if (!work->per_sample || paths.count % work->per_sample)
        die_of_usage("the model has %zu inputs, so each sample is so many files; found %zu",
                     work->per_sample, paths.count);
    for (size_t i = 0; i < paths.count; i++) {
        show_progress(i, paths.count, "files");
        add_sample(work, paths.items[i]);
    }
    if (!work->files.count) die("none of the pictures could be read");
}

static int run(text_list operands) {
    const char *model = operands.items[0],
               *table = table_path ? table_path : default_table_path(model);
    if (most_percent == 0) die_of_usage("--most-error: expected a number above 0");
    signal(SIGXFSZ, SIG_IGN); /* so that the library lives to remove a table that is cut short */
    calibration_run work = {{model, chosen_options()}, .report = {"lrl", .headed = true}};
    work.session.options.precision = "fp32";
    work.session.options.calibration = NULL;
    load_session(&work.session);
    list_samples(&work, operands);
    const lanner_calibration job = {work.files.count / work.per_sample,
                                    read_sample,
                                    tell_progress,
                                    note_layer,
                                    &work,
                                    most_percent / 100};
    /* The first sample settles any shape that the model's file rules out. */
    read_sample(&work, 0, &(const lanner_tensor *){0}, &(size_t){0});
    ADD_ROW(&work.report, "layer", "error", "runs in");
    double output_error;
    lanner_error error;
    require(lanner_calibrate(model, &work.session.options, &job, table, &output_error, &error),
            &error);
    clear_progress();
    print_table(&work.report);
    printf("\n%zu of %zu layers run in int8. On these samples the outputs differ from fp32 by "
           "%.2f%%.\n",
           work.quantized, work.layers, 100 * output_error);
    print_visibly(stdout, keep_text("Wrote %s; load it with --calibration.", table));
    putchar('\n');
    close_session(&work.session);
    if (work.failures)
        complain("%zu of %zu pictures could not be read", work.failures,
                 work.failures + work.files.count);
    return work.failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

const subcommand calibrate_command = {
    .name = "calibrate",
    .summary = "Make a float model int8, from samples of its input",
    .operands = "MODEL SAMPLE|FOLDER...",
    .least_operands = 2,
    .details =
        "A sample is a picture, a .npy array or a raw file, which may hold a batch; a folder\n"
        "stands for its pictures and .bin files. For a model with several inputs, give one\n"
        "file for each in turn. Prepare pictures with the options that you will run with.\n"
        "A picture that cannot be read is reported and left out, and the status is 1.\n"
        "Each layer's error is that of its output, given the input that it has in fp32.\n",
    .examples = "  lanner calibrate resnet50.onnx photos/\n"
                "  lanner classify resnet50.onnx cat.jpg --calibration resnet50.calibration\n",
    .options = {options, shape_options, picture_options, model_options},
    .run = run,
};
