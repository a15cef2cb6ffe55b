/* lanner run: tensors in, tensors out. */
#include "inputs.h"
#include "npy.h"
#include "numbers.h"
#include "pictures/pictures.h"
#include "text.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static text_list destinations;

static const command_option options[] = {{"output", 'o', "[NAME=]FILE",
                                          "save an output, or all of them in a FOLDER/",
                                          .list = &destinations},
                                         {0}};

/* The name comes from the model, so it may hold slashes or anything else. */
static const char *path_in_folder(const char *folder, const char *name, text_list earlier) {
    char *stem = keep_text("%.200s", *name ? name : "output");
    for (char *c = stem; *c; c++)
        if (!isalnum((unsigned char)*c) && (c == stem || !strchr(".-", *c))) *c = '_';
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    const char *path = keep_text("%s%s%s.npy", folder, slash, stem);
    for (size_t i = 0; i < earlier.count; i++)
        if (strcasecmp(earlier.items[i], path) == 0)
            return path_in_folder(folder, keep_text("%zu_%s", earlier.count, stem), earlier);
    return path;
}

/* A path or NULL for each output. */
static const char **choose_paths(const lanner_model *model) {
    size_t count;
    const lanner_tensor *outputs = lanner_outputs(model, &count);
    const char *folder = destinations.count == 1 ? destinations.items[0] : "";
    if (!*folder || (folder[strlen(folder) - 1] != '/' && !is_folder(folder)))
        return assign_by_name(destinations, outputs, count, "output");
    if (mkdir(folder, 0777) && errno != EEXIST) die("cannot make %s: %s", folder, strerror(errno));
    text_list paths = {0};
    for (size_t i = 0; i < count; i++)
        add_text(&paths, path_in_folder(folder, outputs[i].name, paths));
    return paths.items;
}

static void print_heading(FILE *stream, const lanner_tensor *output, const char *ending) {
    print_visibly(stream, keep_text("%s: %s %s%s", output->name, lanner_type_name(output->type),
                                    readable_shape(output), ending));
    fputc('\n', stream);
}

static int run(text_list operands) {
    model_session session = {operands.items[0], chosen_options()};
    load_session(&session);
    gather_inputs(&session, operands.items + 1, operands.count - 1, INPUTS_REQUIRED);
    const char **paths = choose_paths(session.model);
    run_session(&session, NULL);
    for (size_t i = 0; i < session.output_count; i++) {
        const lanner_tensor *output = &session.outputs[i];
        if (paths[i]) {
            save_tensor(paths[i], output);
            print_heading(stderr, output, keep_text(" saved in %s", paths[i]));
        } else if (!destinations.count) {
            if (session.output_count > 1) print_heading(stdout, output, "");
            print_tensor(stdout, output);
        } else {
            print_heading(stderr, output, " not saved");
        }
    }
    close_session(&session);
    return EXIT_SUCCESS;
}

const subcommand run_command = {
    .name = "run",
    .summary = "Run a model on tensors, and print or save the results",
    .operands = "MODEL [[NAME=]FILE]...",
    .least_operands = 1,
    .details = "MODEL is an .onnx file, or an ncnn .param with its .bin beside it. Each FILE is a\n"
               ".npy array, a JPEG or PNG picture, raw elements of the input's type, or a number\n"
               "to fill the input with. Files without a NAME go to the inputs in order.\n"
               "Results are printed unless --output is given. They are saved as .npy if the file\n"
               "has that extension, and otherwise as raw elements.\n",
    .examples = "  lanner run model.onnx x.npy\n"
                "  lanner run vad.onnx audio=chunk.f32 rate=16000 --shape audio=1,-1 -o results/\n",
    .options = {options, input_options, shape_options, model_options, picture_options},
    .run = run,
};
