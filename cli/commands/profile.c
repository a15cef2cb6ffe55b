/* lanner profile: where a run's time goes. */
#include "files.h"
#include "inputs.h"
#include "pictures/pictures.h"
#include "text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BAR_COLUMNS = 16 };

static struct {
    int runs, top;
    const char *trace;
    bool json;
} settings;

static const command_option options[] = {
    {"trace", 0, "FILE", "write a trace for Perfetto or chrome://tracing", .text = &settings.trace},
    {"top", 'k', "N", "list only the slowest steps", .integer = &settings.top, .least = 1},
    {"runs", 'n', "N", "runs to pick the fastest of (default: up to 20)", .integer = &settings.runs,
     .least = 1},
    {"json", 0, NULL, "print JSON", .flag = &settings.json},
    {0}};

/* The steps of one run, with copies of their strings. */
typedef struct {
    lanner_step *steps;
    size_t count;
    double seconds;
} recording;

static void record_step(void *context, const lanner_step *step) {
    recording *run = context;
    if ((run->count & (run->count + 1)) == 0) /* room is one less than a power of two */
        run->steps = reallocate(run->steps, 2 * run->count + 1, sizeof *step);
    lanner_step *copy = &run->steps[run->count++];
    *copy = *step;
    const char **texts[] = {&copy->name, &copy->kind, &copy->kernel, &copy->device};
    size_t bytes = 0;
    for (size_t i = 0; i < LENGTH_OF(texts); i++) bytes += strlen(*texts[i]) + 1;
    char *next = reallocate(NULL, bytes, 1); /* one block, which the name begins */
    for (size_t i = 0; i < LENGTH_OF(texts); i++) {
        const char *original = *texts[i];
        *texts[i] = next;
        next = stpcpy(next, original) + 1;
    }
    run->seconds += step->seconds;
}

static void discard_recording(recording run) {
    for (size_t i = 0; i < run.count; i++) free((char *)run.steps[i].name);
    free(run.steps);
}

/* The fastest run is the one that the rest of the machine disturbed least. */
static recording record_fastest(model_session *session) {
    enum { USUAL_RUNS = 20, USUAL_SECONDS = 2 };
    run_session(session, NULL);
    const double end = settings.runs ? INFINITY : seconds_now() + USUAL_SECONDS;
    recording best = {.seconds = INFINITY};
    for (int left = settings.runs ? settings.runs : USUAL_RUNS; left; left--) {
        recording run = {0};
        run_session(session, &(lanner_run_options){.profile = record_step, .context = &run});
        discard_recording(run.seconds < best.seconds ? best : run);
        if (run.seconds < best.seconds) best = run;
        if (seconds_now() > end) break;
    }
    return best;
}

/* ---- Trace Event Format, and JSON ---- */

static void print_step_facts(FILE *stream, const lanner_step *step) {
    print_json_text(stream, "\"operator\": ", step->kind);
    print_json_text(stream, ", \"kernel\": ", step->kernel);
    print_json_text(stream, ", \"device\": ", step->device);
    print_json_number(stream, ", \"multiply_adds\": ", (double)step->multiply_adds);
}

static void write_trace(const recording *run) {
    FILE *stream = begin_output(settings.trace);
    fputs("{\"displayTimeUnit\": \"ms\", \"traceEvents\": [", stream);
    for (size_t i = 0; i < run->count; i++) {
        const lanner_step *step = &run->steps[i];
        print_json_text(stream, i ? ",\n {\"name\": " : "\n {\"name\": ",
                        *step->name ? step->name : step->kind);
        print_json_text(stream, ", \"cat\": ", step->kind);
        fprintf(stream,
                ", \"ph\": \"X\", \"pid\": 1, \"tid\": 1, \"ts\": %.3f, \"dur\": %.3f, \"args\": {",
                1e6 * step->start, 1e6 * step->seconds);
        print_step_facts(stream, step);
        fputs("}}", stream);
    }
    fputs("\n]}\n", stream);
    finish_output(stream);
}

static void print_as_json(const recording *run, size_t shown) {
    printf("{\"total_ms\": %g, \"steps\": [", 1e3 * run->seconds);
    for (size_t i = 0; i < shown; i++) {
        print_json_text(stdout, i ? ",\n {\"name\": " : "\n {\"name\": ", run->steps[i].name);
        printf(", \"ms\": %g, ", 1e3 * run->steps[i].seconds);
        print_step_facts(stdout, &run->steps[i]);
        putchar('}');
    }
    puts("\n]}");
}

/* ---- Tables ---- */

static int slowest_first(const void *left, const void *right) {
    const lanner_step *a = left, *b = right;
    return (a->seconds < b->seconds) - (a->seconds > b->seconds);
}

static void print_steps(const char *first_heading, const lanner_step *steps, size_t count,
                        double total) {
    double longest = 0;
    for (size_t i = 0; i < count; i++) longest = fmax(longest, steps[i].seconds);
    text_table table = {"lllrrrl", .headed = true};
    ADD_ROW(&table, first_heading, "operator", "kernel", "ms", "share", "GMAC/s", "");
    for (size_t i = 0; i < count; i++) {
        const lanner_step *step = &steps[i];
        const bool on_cpu = strcmp(step->device, "cpu") == 0;
        const double rate = (double)step->multiply_adds / step->seconds / 1e9;
        ADD_ROW(&table, step->name, step->kind,
                on_cpu ? step->kernel : keep_text("%s (%s)", step->kernel, step->device),
                keep_text("%.3f", 1e3 * step->seconds),
                keep_text("%.1f%%", total > 0 ? 100 * step->seconds / total : 0),
                rate > 0 && isfinite(rate) ? keep_text("%.1f", rate) : "",
                readable_bar(step->seconds / longest, BAR_COLUMNS));
    }
    print_table(&table);
}

static bool same_kernel(const lanner_step *a, const lanner_step *b) {
    return strcmp(a->kind, b->kind) == 0 && strcmp(a->kernel, b->kernel) == 0 &&
           strcmp(a->device, b->device) == 0;
}

static void print_totals(const recording *run) {
    lanner_step *groups = keep(run->count, sizeof *groups);
    size_t *sizes = keep(run->count, sizeof *sizes), count = 0;
    for (size_t i = 0; i < run->count; i++) {
        const lanner_step *step = &run->steps[i];
        size_t group = 0;
        while (group < count && !same_kernel(&groups[group], step)) group++;
        if (sizes[group]++ == 0) {
            groups[count++] = *step;
        } else {
            groups[group].seconds += step->seconds;
            groups[group].multiply_adds += step->multiply_adds;
        }
    }
    for (size_t i = 0; i < count; i++) groups[i].name = keep_text("%5zu", sizes[i]);
    qsort(groups, count, sizeof *groups, slowest_first);
    print_steps("steps", groups, count, run->seconds);
}

static void print_as_tables(const model_session *session, const recording *run, size_t shown) {
    const lanner_summary summary = describe_session(session);
    print_steps("step", run->steps, shown, run->seconds);
    putchar('\n');
    print_totals(run);
    putchar('\n');
    print_title(keep_text("%.3f ms in %zu steps for %s (%s)", 1e3 * run->seconds, run->count,
                          describe_inputs(session), describe_setup(session, &summary)));
}

static int run(text_list operands) {
    model_session session = {operands.items[0], chosen_options(), .weights_optional = true};
    load_session(&session);
    gather_inputs(&session, operands.items + 1, operands.count - 1, INPUTS_MADE_UP);
    const recording fastest = record_fastest(&session);
    if (settings.trace) write_trace(&fastest);
    size_t shown = fastest.count;
    if (settings.top && shown) {
        qsort(fastest.steps, shown, sizeof *fastest.steps, slowest_first);
        if ((size_t)settings.top < shown) shown = (size_t)settings.top;
    }
    if (settings.json) print_as_json(&fastest, shown);
    else print_as_tables(&session, &fastest, shown);
    discard_recording(fastest);
    close_session(&session);
    return EXIT_SUCCESS;
}

const subcommand profile_command = {
    .name = "profile",
    .summary = "Show the time that each step of a model takes",
    .operands = "MODEL [[NAME=]FILE]...",
    .least_operands = 1,
    .details = "Lists the steps in order, then the totals for each kernel. A step computes one or\n"
               "more nodes and is named after the first. GMAC/s is billions of multiply-adds a\n"
               "second. Inputs are given as for lanner run; those left out are random.\n",
    .examples = "  lanner profile model.onnx --top 10\n"
                "  lanner profile model.onnx x.npy --trace trace.json\n",
    .options = {options, input_options, shape_options, model_options, picture_options},
    .run = run,
};
