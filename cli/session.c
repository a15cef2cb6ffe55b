/* The calls into the library that every subcommand makes. */
#include "session.h"

#include "files.h"
#include "text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static lanner_options chosen = {.precision = "fp32", .device = "cpu"};
static text_list chosen_outputs;
static double budget_megabytes;
static bool verbose;

const command_option model_options[] = {
    {"threads", 't', "N", "threads to use (default: every core that is allowed)",
     .integer = &chosen.threads, .least = 1},
    {"precision", 'p', "NAME", "fp32 (default), bf16, fp16 or int8", .text = &chosen.precision},
    {"calibration", 0, "FILE", "run in int8 by this table from lanner calibrate",
     .text = &chosen.calibration},
    {"device", 'd', "NAME", "cpu (default), vulkan or vulkan:N", .text = &chosen.device},
    {"tensor", 0, "NAME", "take this tensor as an output; may be repeated",
     .list = &chosen_outputs},
    {"memory-budget", 0, "MB", "refuse a tensor or a workspace that is larger",
     .number = &budget_megabytes},
    {"verbose", 'v', NULL, "show the library's log, not just its warnings", .flag = &verbose},
    {0}};

static void print_log(void *context, lanner_log_level level, const char *message) {
    (void)context;
    if (level == LANNER_LOG_WARNING) complain("warning: %s", message);
    else if (verbose) complain("%s", message);
}

lanner_options chosen_options(void) {
    lanner_options options = chosen;
    options.outputs = chosen_outputs.items;
    options.output_count = chosen_outputs.count;
    options.memory_budget = (size_t)ceil(fmin(budget_megabytes * 1e6, 0x1p62));
    options.log = print_log;
    return options;
}

static bool lacks_weights(const char *path) {
    return has_extension(path, ".param") && !has_sibling(path, ".bin") &&
           !has_sibling(path, ".BIN");
}

static void release_model(model_session *session) {
    for (size_t i = 0; i < session->output_count; i++) lanner_tensor_free(&session->outputs[i]);
    lanner_model_free(session->model);
    session->model = NULL;
}

void load_session(model_session *session) {
    release_model(session);
    lanner_error error;
    session->zero_weights = session->weights_optional && lacks_weights(session->path);
    if (session->zero_weights) {
        const file_contents text = require_contents(session->path);
        const lanner_status status = lanner_load_memory(text.bytes, text.size, NULL, 0,
                                                        &session->options, &session->model, &error);
        free(text.bytes);
        if (status != LANNER_OK) die("%s: %s", session->path, error.message);
    } else {
        require(lanner_load(session->path, &session->options, &session->model, &error), &error);
    }
    lanner_outputs(session->model, &session->output_count);
    session->outputs = keep(session->output_count, sizeof *session->outputs);
}

void declare_inputs(model_session *session) {
    const lanner_tensor *declared = lanner_inputs(session->model, &session->input_count);
    session->inputs = keep(session->input_count, sizeof *declared);
    for (size_t i = 0; i < session->input_count; i++) {
        session->inputs[i] = declared[i];
        session->inputs[i].name = keep_text("%s", declared[i].name); /* outlives this model */
    }
}

static bool is_admitted(const lanner_tensor *declared, const lanner_tensor *input) {
    if (declared->rank != input->rank) return declared->rank < 0;
    for (int axis = 0; axis < input->rank; axis++) {
        const int64_t size = declared->shape[axis];
        if (size >= 0 && size != input->shape[axis] && !(axis == 0 && size == 1)) return false;
    }
    return true;
}

void admit_shape(model_session *session, const lanner_tensor *input) {
    size_t count;
    const lanner_tensor *declared = lanner_inputs(session->model, &count);
    while (strcmp(declared->name, input->name) != 0) declared++;
    if (is_admitted(declared, input)) return;

    lanner_options *options = &session->options;
    lanner_tensor *shapes =
        keep_growing((void *)options->shapes, options->shape_count, sizeof *shapes);
    lanner_tensor *shape = &shapes[options->shape_count++];
    *shape = *input;
    shape->data = NULL;
    /* A batch-1 export may rely on that 1, and takes any batch as it is. */
    if (input->rank == declared->rank && declared->shape[0] == 1) shape->shape[0] = 1;
    options->shapes = shapes;
    load_session(session);
}

void run_session(model_session *session, const lanner_run_options *options) {
    for (size_t i = 0; i < session->output_count; i++) lanner_tensor_free(&session->outputs[i]);
    lanner_error error;
    require(lanner_run(session->model, session->inputs, session->input_count, session->outputs,
                       options, &error),
            &error);
}

lanner_summary describe_session(const model_session *session) {
    lanner_summary summary;
    lanner_error error;
    require(lanner_describe(session->model, session->inputs, session->input_count, &summary, NULL,
                            NULL, &error),
            &error);
    return summary;
}

const char *precision_of(const lanner_options *options) {
    if (!options->calibration || strcmp(options->precision, "int8") == 0) return options->precision;
    return strcmp(options->precision, "fp32") == 0 ? "int8"
                                                   : keep_text("int8 and %s", options->precision);
}

const char *describe_setup(const model_session *session, const lanner_summary *summary) {
    return keep_text("%s, %s, %s, %d thread%s", precision_of(&session->options),
                     session->options.device, summary->instruction_set, summary->threads,
                     summary->threads == 1 ? "" : "s");
}

void close_session(model_session *session) {
    release_model(session);
    for (size_t i = 0; i < session->input_count; i++) lanner_tensor_free(&session->inputs[i]);
}
