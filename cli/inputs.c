/* Matching arguments to inputs, settling each input's shape, and reading or inventing its data. */
#include "inputs.h"

#include "npy.h"
#include "numbers.h"
#include "pictures/pictures.h"
#include "text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static text_list named_files, named_shapes;
static int chosen_batch;

const command_option input_options[] = {
    {"input", 'i', "[NAME=]FILE", "an input; may be repeated", .list = &named_files},
    {"batch", 'b', "N", "first axis of the inputs that are made up", .integer = &chosen_batch,
     .least = 1},
    {0}};

const command_option shape_options[] = {
    {"shape", 's', "[NAME=]1,3,H,W", "an input's shape; one size may be -1", .list = &named_shapes},
    {0}};

/* ---- Names ---- */

static _Noreturn void die_of_name(const char *argument, const lanner_tensor *tensors, size_t count,
                                  const char *side) {
    const char *names = count ? "" : " none";
    for (size_t i = 0; i < count && i < 32; i++)
        names = keep_text("%s%s \"%s\"", names, i ? "," : "", tensors[i].name);
    die("the model has no %s for \"%s\"; its %ss are:%s", side, argument, side, names);
}

/* The tensor whose name and an equals sign begin the argument, or `count`. */
static size_t find_named(const char *argument, const lanner_tensor *tensors, size_t count) {
    size_t i = 0;
    for (; i < count; i++) {
        const size_t length = strlen(tensors[i].name);
        if (strncmp(argument, tensors[i].name, length) == 0 && argument[length] == '=') break;
    }
    return i;
}

/* Tells a mistyped name from a path such as lr=0.1/x.npy. */
static bool looks_named(const char *argument) {
    const size_t first_part = strcspn(argument, "/");
    return memchr(argument, '=', first_part) &&
           access(keep_text("%.*s", (int)first_part, argument), F_OK);
}

const char **assign_by_name(text_list arguments, const lanner_tensor *tensors, size_t count,
                            const char *side) {
    const char **values = keep(count, sizeof *values);
    text_list unnamed = {0};
    for (size_t i = 0; i < arguments.count; i++) {
        const char *argument = arguments.items[i];
        const size_t index = find_named(argument, tensors, count);
        if (index == count && looks_named(argument)) die_of_name(argument, tensors, count, side);
        else if (index == count) add_text(&unnamed, argument);
        else if (values[index]) die_of_usage("%s \"%s\" is given twice", side, tensors[index].name);
        else values[index] = argument + strlen(tensors[index].name) + 1;
    }
    for (size_t i = 0, index = 0; i < unnamed.count; i++) {
        while (index < count && values[index]) index++;
        if (index == count) die_of_name(unnamed.items[i], tensors, count, side);
        values[index] = unnamed.items[i];
    }
    return values;
}

/* ---- Shapes ---- */

static void parse_shape(const char *text, lanner_tensor *input) {
    double sizes[LANNER_MAX_RANK];
    input->rank = *text ? (int)parse_numbers("shape", text, sizes, LANNER_MAX_RANK) : 0;
    for (int axis = 0; axis < input->rank; axis++) {
        if (sizes[axis] < -1 || sizes[axis] > 0x1p53 || sizes[axis] != floor(sizes[axis]))
            die_of_usage("--shape: expected whole sizes or -1, found \"%s\"", text);
        input->shape[axis] = (int64_t)sizes[axis];
    }
}

/* Sizes the one free axis so that the input has `bytes`. Unless the user gave the shape, a first
 * axis of 1 is free if no other is, and 1 if another is. */
static void fit_shape(lanner_tensor *input, bool given, size_t bytes, const char *path) {
    const lanner_tensor declared = *input;
    int free_axis = -1, free_count = 0;
    for (int axis = 0; axis < input->rank; axis++) {
        if (input->shape[axis] >= 0) continue;
        input->shape[axis] = 1;
        free_count += given || axis > 0;
        free_axis = axis;
    }
    if (input->rank < 0 || free_count > 1)
        die("the size of %s does not settle the shape %s of input \"%s\"; give it with --shape",
            path, readable_shape(&declared), input->name);
    if (free_axis < 0 && !given && input->rank && input->shape[0] == 1) free_axis = 0;
    const size_t unit = bytes_of_tensor(input);
    if (free_axis >= 0 && unit && bytes && bytes % unit == 0)
        input->shape[free_axis] = (int64_t)(bytes / unit);
    else if (unit != bytes)
        die("%s has %zu bytes of data, but input \"%s\", %s %s, takes %s%zu", path, bytes,
            input->name, lanner_type_name(input->type), readable_shape(&declared),
            free_axis < 0 ? "" : "a multiple of ", unit);
}

/* Free axes become 1, except that what looks like a picture gets a usual size. */
static void guess_shape(lanner_tensor *input) {
    static const int64_t picture[] = {1, 3, 224, 224};
    if (input->rank < 0) {
        input->rank = LENGTH_OF(picture);
        memcpy(input->shape, picture, sizeof picture);
    }
    int64_t *shape = input->shape;
    const bool planar = input->rank == 4 && shape[1] <= 4 && shape[2] < 0 && shape[3] < 0;
    const bool interleaved = input->rank == 4 && shape[1] < 0 && shape[2] < 0 && shape[3] == 3;
    if (chosen_batch && input->rank && shape[0] <= 1) shape[0] = chosen_batch;
    for (int axis = 0; axis < input->rank; axis++)
        if (shape[axis] < 0)
            shape[axis] = !holds_floats(input->type) && input->type != LANNER_UINT8 ? 1
                          : planar                                                  ? picture[axis]
                          : interleaved && axis                                     ? picture[2]
                                                                                    : 1;
}

/* ---- Data ---- */

/* The same on every run. Wider integers are 0 or 1, which suits indices and masks alike. */
static void invent_data(const lanner_tensor *input) {
    static unsigned short seed[3] = {1, 2, 3};
    const bool floats = holds_floats(input->type);
    const double levels = input->type == LANNER_UINT8 ? 256 : 2;
    for (size_t i = 0, count = lanner_tensor_count(input); i < count; i++)
        set_number(input, i, floats ? 2 * erand48(seed) - 1 : floor(levels * erand48(seed)));
}

static bool is_number(const char *text) {
    char *end;
    strtod(text, &end);
    return end > text && !*end && access(text, F_OK) != 0;
}

static void fill_with_number(const lanner_tensor *input, const char *text) {
    const double number = strtod(text, NULL);
    for (size_t i = 0, count = lanner_tensor_count(input); i < count; i++) {
        set_number(input, i, number);
        if (!holds_floats(input->type) && (number_at(input, i) != number || fabs(number) >= 0x1p53))
            die("input \"%s\" is %s, and cannot be filled with exactly %s", input->name,
                lanner_type_name(input->type), text);
    }
}

static void read_picture_input(const lanner_tensor *input, const picture_recipe *recipe,
                               const char *path) {
    picture_problem problem;
    read_pictures(recipe, &path, 1, 1, input->data, &problem);
    if (problem.text[0]) die("%s: %s", path, problem.text);
}

static void read_tensor_input(lanner_tensor *input, bool shape_given, const char *path) {
    const file_contents file = require_contents(path);
    if (!is_npy(file) && !has_extension(path, ".npy")) {
        input->data = file.bytes;
        fit_shape(input, shape_given, file.size, path);
        return;
    }
    lanner_tensor stored = {.name = input->name};
    const char *problem = parse_npy(file, &stored);
    free(file.bytes);
    if (problem) die("cannot read %s: %s", path, problem);
    input->type = stored.type;
    input->data = stored.data;
    if (shape_given) fit_shape(input, true, bytes_of_tensor(&stored), path);
    else *input = stored;
}

/* Reads a tensor's file; any other input gets only its shape. Returns a picture's recipe. */
static const picture_recipe *settle_input(lanner_tensor *input, const char *file, const char *shape,
                                          missing_inputs missing) {
    if (shape) parse_shape(shape, input);
    if (!file && missing == INPUTS_REQUIRED)
        die_of_usage("input \"%s\", %s %s, needs a file", input->name,
                     lanner_type_name(input->type), readable_shape(input));
    const picture_recipe *recipe = file && is_picture_name(file) ? make_recipe(input) : NULL;
    if (recipe) *input = recipe->item;
    else if (file && !is_number(file)) read_tensor_input(input, shape != NULL, file);
    else guess_shape(input);
    return recipe;
}

static void fill_input(lanner_tensor *input, const char *file, const picture_recipe *recipe) {
    /* A batch that runs item by item is planned without regard to its size. */
    if (bytes_of_tensor(input) / (size_t)sysconf(_SC_PAGESIZE) > (size_t)sysconf(_SC_PHYS_PAGES))
        die("input \"%s\" of shape %s does not fit in memory", input->name, readable_shape(input));
    give_room(input);
    if (recipe) read_picture_input(input, recipe, file);
    else if (file) fill_with_number(input, file);
    else invent_data(input);
}

void gather_inputs(model_session *session, const char *const *files, size_t count,
                   missing_inputs missing) {
    text_list arguments = {0};
    for (size_t i = 0; i < named_files.count; i++) add_text(&arguments, named_files.items[i]);
    for (size_t i = 0; i < count; i++) add_text(&arguments, files[i]);

    declare_inputs(session);
    lanner_tensor *inputs = session->inputs;
    const char **paths = assign_by_name(arguments, inputs, session->input_count, "input");
    const char **shapes = assign_by_name(named_shapes, inputs, session->input_count, "input");
    const picture_recipe **recipes = keep(session->input_count, sizeof(picture_recipe *));
    for (size_t i = 0; i < session->input_count; i++) {
        recipes[i] = settle_input(&inputs[i], paths[i], shapes[i], missing);
        if (recipes[i] || shapes[i]) admit_shape(session, &inputs[i]);
    }
    if (missing == INPUTS_DESCRIBED) return;
    /* A model may declare any size. Planning refuses one past a limit before it takes memory. */
    describe_session(session);
    for (size_t i = 0; i < session->input_count; i++)
        if (!inputs[i].data) fill_input(&inputs[i], paths[i], recipes[i]);
}

const char *describe_inputs(const model_session *session) {
    enum { MOST_SHOWN = 3 };
    const char *text = "";
    for (size_t i = 0; i < session->input_count && i < MOST_SHOWN; i++)
        text = keep_text("%s%s%s %s", text, i ? ", " : "", session->inputs[i].name,
                         readable_shape(&session->inputs[i]));
    if (session->input_count <= MOST_SHOWN) return *text ? text : "no inputs";
    return keep_text("%s and %zu more", text, session->input_count - MOST_SHOWN);
}
