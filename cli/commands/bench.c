/* lanner bench: how long models take. */
#include "inputs.h"
#include "text.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { FORMAT_TABLE, FORMAT_JSON, FORMAT_NCNN };
enum { LEAST_RUNS = 5, USUAL_WARM_UPS = 8 };

static struct {
    int runs, warm_ups, format, powersave;
    double seconds, cooling_down;
    bool json;
} settings = {.warm_ups = -1, .seconds = 1};

static const command_option options[] = {
    {"runs", 'n', "N", "timed runs (default: as many as fill --seconds)", .integer = &settings.runs,
     .least = 1},
    {"seconds", 0, "S", "time to spend on each model (default: 1)", .number = &settings.seconds},
    {"warm-up", 'w', "N", "untimed runs first (default: up to 8)", .integer = &settings.warm_ups},
    {"cooling-down", 0, "S", "seconds to rest before each model", .number = &settings.cooling_down},
    {"powersave", 0, "all|little|big", "which cores to run on (default: all)",
     .choice = &settings.powersave},
    {"format", 0, "table|json|ncnn", "how to print (default: table)", .choice = &settings.format},
    {"json", 0, NULL, "the same as --format json", .flag = &settings.json},
    {0}};

/* In milliseconds. */
typedef struct {
    double load, least, median, mean, most;
    size_t runs;
} timing;

static double time_run(model_session *session) {
    const double start = seconds_now();
    run_session(session, NULL);
    return 1e3 * (seconds_now() - start);
}

static void warm_up(model_session *session) {
    const bool counted = settings.warm_ups >= 0;
    const double end = counted ? INFINITY : seconds_now() + settings.seconds;
    for (int i = 0; i < (counted ? settings.warm_ups : USUAL_WARM_UPS); i++) {
        run_session(session, NULL);
        if (seconds_now() > end) break;
    }
}

static int compare_times(const void *left, const void *right) {
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static void time_runs(model_session *session, timing *result) {
    const size_t least_runs = settings.runs ? (size_t)settings.runs : LEAST_RUNS;
    const double end = settings.runs ? 0 : seconds_now() + settings.seconds;
    double *times = NULL, total = 0;
    size_t count = 0;
    do {
        times = keep_growing(times, count, sizeof *times);
        times[count] = time_run(session);
        total += times[count++];
    } while (count < least_runs || seconds_now() < end);
    qsort(times, count, sizeof *times, compare_times);
    result->least = times[0];
    result->median = (times[(count - 1) / 2] + times[count / 2]) / 2;
    result->mean = total / (double)count;
    result->most = times[count - 1];
    result->runs = count;
}

static void cool_down(void) {
    double whole;
    const double fraction = modf(fmin(settings.cooling_down, 1e9), &whole);
    struct timespec rest = {(time_t)whole, (long)(fraction * 1e9)};
    while (nanosleep(&rest, &rest) && errno == EINTR) {}
}

/* ---- Printing ---- */

static const char *stem_of(const char *path) {
    const char *name = basename(path), *dot = strrchr(name, '.');
    return dot ? keep_text("%.*s", (int)(dot - name), name) : name;
}

/* The file's name, unless another of the models has the same. */
static const char *short_name(const char *path, text_list paths) {
    for (size_t i = 0; i < paths.count; i++)
        if (strcmp(paths.items[i], path) != 0 &&
            strcmp(basename(paths.items[i]), basename(path)) == 0)
            return path;
    return basename(path);
}

static int spaces_to_fill(const char *name, size_t width) {
    const size_t used = print_visibly(NULL, name);
    return used < width ? (int)(width - used) : 0;
}

/* Rows appear as they are measured, so the columns have fixed widths. */
static void print_as_table(const model_session *session, const timing *result, text_list paths,
                           bool first) {
    static size_t width = sizeof "model";
    const lanner_summary summary = describe_session(session);
    if (first) {
        for (size_t i = 0; i < paths.count; i++) {
            const size_t used = print_visibly(NULL, short_name(paths.items[i], paths));
            if (used > width) width = used;
        }
        printf("%s; times in ms\n\n", describe_setup(session, &summary));
        print_title(keep_text("%-*s %9s %9s %9s %7s %8s %8s  %s", (int)width, "model", "min",
                              "median", "max", "runs", "GMAC/s", "load", "inputs"));
    }
    const char *name = short_name(session->path, paths);
    const double rate = (double)summary.multiply_adds / result->median / 1e6;
    print_visibly(stdout, name);
    printf("%*s %9.3f %9.3f %9.3f %7zu %8s %8.1f  ", spaces_to_fill(name, width), "", result->least,
           result->median, result->most, result->runs,
           summary.partial ? "" : keep_text("%.1f", rate), result->load);
    print_visibly(stdout, describe_inputs(session));
    puts(session->zero_weights ? ", zero weights" : "");
}

static void print_as_json(const model_session *session, const timing *result, bool first) {
    const lanner_summary summary = describe_session(session);
    print_json_text(stdout, first ? "[\n {\"model\": " : ",\n {\"model\": ", session->path);
    print_json_tensors(", \"inputs\": ", session->inputs, session->input_count);
    print_json_text(stdout, ", \"precision\": ", precision_of(&session->options));
    print_json_text(stdout, ", \"device\": ", session->options.device);
    print_json_text(stdout, ", \"instruction_set\": ", summary.instruction_set);
    printf(", \"threads\": %d, \"runs\": %zu, \"load_ms\": %g, \"min_ms\": %g, \"median_ms\": %g, "
           "\"mean_ms\": %g, \"max_ms\": %g}",
           summary.threads, result->runs, result->load, result->least, result->median, result->mean,
           result->most);
}

static void print_as_ncnn(const model_session *session, const timing *result) {
    const char *name = stem_of(session->path);
    printf("%*s", spaces_to_fill(name, 20), "");
    print_visibly(stdout, name);
    printf("  min = %7.2f  max = %7.2f  avg = %7.2f\n", result->least, result->most, result->mean);
}

static int run(text_list paths) {
    if (settings.json) settings.format = FORMAT_JSON;
    lanner_error error;
    if (settings.powersave)
        require(lanner_use_cores((lanner_cores)settings.powersave, &error), &error);
    for (size_t i = 0; i < paths.count; i++) {
        model_session session = {paths.items[i], chosen_options(), .weights_optional = true};
        const double start = seconds_now();
        load_session(&session);
        timing result = {.load = 1e3 * (seconds_now() - start)};
        gather_inputs(&session, NULL, 0, INPUTS_MADE_UP);
        cool_down();
        warm_up(&session);
        time_runs(&session, &result);
        if (settings.format == FORMAT_JSON) print_as_json(&session, &result, i == 0);
        else if (settings.format == FORMAT_NCNN) print_as_ncnn(&session, &result);
        else print_as_table(&session, &result, paths, i == 0);
        fflush(stdout);
        close_session(&session);
    }
    if (settings.format == FORMAT_JSON) puts("\n]");
    return EXIT_SUCCESS;
}

const subcommand bench_command = {
    .name = "bench",
    .summary = "Time one or more models",
    .operands = "MODEL...",
    .least_operands = 1,
    .details = "Inputs that are not given are filled with random numbers. A .param with no .bin\n"
               "beside it gets zero weights. --format ncnn prints the lines of ncnn's benchmark.\n",
    .examples = "  lanner bench model.onnx --threads 2 --batch 8\n"
                "  lanner bench benchmark/*.param --runs 4 --cooling-down 10 --format ncnn\n",
    .options = {options, input_options, shape_options, model_options},
    .run = run,
};
