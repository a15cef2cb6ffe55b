/* lanner classify: the best classes for each picture. */
#include "labels.h"
#include "numbers.h"
#include "pictures/pictures.h"
#include "session.h"
#include "text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FORMAT_TABLE, FORMAT_JSON, FORMAT_CANN };

static struct {
    int batch, top, format;
    const char *labels;
    bool softmax, json;
} settings = {.batch = 8, .top = 5};

static const command_option options[] = {
    {"labels", 'l', "FILE", "class names, one on each line", .text = &settings.labels},
    {"top", 'k', "N", "classes to show (default: 5)", .integer = &settings.top, .least = 1},
    {"batch", 'b', "N", "pictures in one run (default: 8)", .integer = &settings.batch, .least = 1},
    {"softmax", 0, NULL, "turn the scores into probabilities", .flag = &settings.softmax},
    {"format", 0, "table|json|cann", "how to print (default: table)", .choice = &settings.format},
    {"json", 0, NULL, "the same as --format json", .flag = &settings.json},
    {0}};

typedef struct {
    size_t index;
    double score;
} ranked_class;

typedef struct {
    model_session session;
    const picture_recipe *recipe;
    size_t batch;
    bool fixed_batch; /* the model takes no other, so the last one is padded */
    int threads;

    size_t classes;
    const char **labels;
    ranked_class *ranking;
    size_t pictures, reported, failures;
} classifier;

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

/* ---- Ranking ---- */

/* Best first and NaN last. Tied classes keep their order. */
static int compare_classes(const void *left, const void *right) {
    const ranked_class *a = left, *b = right;
    if (!isnan(a->score) != !isnan(b->score)) return isnan(a->score) ? 1 : -1;
    if (islessgreater(a->score, b->score)) return a->score > b->score ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

/* Leaves the best `top` first, in order. Only those that can still be among them are sorted. */
static void rank_classes(ranked_class *ranking, const lanner_tensor *scores, size_t first,
                         size_t classes, size_t top) {
    size_t held = 0;
    bool pruned = false;
    for (size_t i = 0; i < classes; i++) {
        ranking[held] = (ranked_class){i, number_at(scores, first + i)};
        held += !pruned || compare_classes(&ranking[held], &ranking[top - 1]) < 0;
        if (held < 2 * top && i + 1 < classes) continue;
        qsort(ranking, held, sizeof *ranking, compare_classes);
        held = top;
        pruned = true;
    }
    if (!settings.softmax) return;
    const double best = ranking[0].score;
    double total = 0;
    for (size_t i = 0; i < classes; i++) total += exp(number_at(scores, first + i) - best);
    for (size_t i = 0; i < top; i++) ranking[i].score = exp(ranking[i].score - best) / total;
}

/* ---- Printing ---- */

static void begin_entry(classifier *work, const char *path) {
    if (settings.format == FORMAT_JSON)
        print_json_text(stdout, work->reported ? " {\"picture\": " : "[\n {\"picture\": ", path);
    work->reported++;
}

/* Each entry ends its line, or a message or the progress would land on it. */
static void end_json_entry(const classifier *work) {
    puts(work->reported < work->pictures ? "}," : "}\n]");
}

static void print_as_json(const classifier *work, size_t top) {
    for (size_t i = 0; i < top; i++) {
        const ranked_class *entry = &work->ranking[i];
        printf("%s{\"index\": %zu", i ? ", " : ", \"top\": [", entry->index);
        if (work->labels) print_json_text(stdout, ", \"label\": ", work->labels[entry->index]);
        print_json_number(stdout, ", \"score\": ", entry->score);
        putchar('}');
    }
    putchar(']');
    end_json_entry(work);
}

/* The lines of the ResNet-50 sample in CANN's graph engine. */
static void print_as_cann(const classifier *work, size_t top) {
    printf("[INFO]  Result of picture %zu:\n", work->reported);
    for (size_t i = 0; i < top; i++)
        printf("[INFO]  top %zu: index[%zu] value[%f]\n", i + 1, work->ranking[i].index,
               work->ranking[i].score);
}

static void print_as_table(const classifier *work, const char *path, size_t top) {
    print_title(path);
    const int index_width = snprintf(NULL, 0, "%zu", work->classes - 1);
    for (size_t i = 0; i < top; i++) {
        const ranked_class *entry = &work->ranking[i];
        if (settings.softmax) printf("  %6.2f%%", 100 * entry->score);
        else printf("  %10.4f", entry->score);
        printf("  class %*zu%s", index_width, entry->index, work->labels ? "  " : "");
        if (work->labels) print_visibly(stdout, work->labels[entry->index]);
        putchar('\n');
    }
}

static void report_result(classifier *work, const char *path, size_t row) {
    const size_t top = smaller((size_t)settings.top, work->classes);
    rank_classes(work->ranking, work->session.outputs, row * work->classes, work->classes, top);
    clear_progress();
    begin_entry(work, path);
    if (settings.format == FORMAT_JSON) print_as_json(work, top);
    else if (settings.format == FORMAT_CANN) print_as_cann(work, top);
    else print_as_table(work, path, top);
}

static void report_failure(classifier *work, const char *path, const char *problem) {
    complain("%s: %s", path, problem);
    work->failures++;
    begin_entry(work, path);
    if (settings.format != FORMAT_JSON) return;
    print_json_text(stdout, ", \"error\": ", problem);
    end_json_entry(work);
}

/* ---- Running ---- */

static void prepare_classifier(classifier *work) {
    model_session *session = &work->session;
    load_session(session);
    declare_inputs(session);
    if (session->input_count != 1)
        die("a classifier has one input, but %s has %zu; see lanner run --help", session->path,
            session->input_count);
    lanner_tensor *input = session->inputs;
    work->fixed_batch = input->rank > 0 && input->shape[0] > 1;
    work->batch = work->fixed_batch ? (size_t)input->shape[0]
                                    : smaller((size_t)settings.batch, work->pictures);

    work->recipe = make_recipe(input);
    *input = work->recipe->item;
    input->shape[0] = (int64_t)work->batch;
    admit_shape(session, input);
    work->threads = describe_session(session).threads;
}

static void run_batch(classifier *work, char *items, size_t count) {
    model_session *session = &work->session;
    const size_t rows = work->fixed_batch ? work->batch : count;
    session->inputs->shape[0] = (int64_t)rows;
    session->inputs->data = items;
    run_session(session, NULL);
    session->inputs->data = NULL;

    const size_t scores = lanner_tensor_count(session->outputs);
    if (!work->classes && scores >= rows) {
        work->classes = scores / rows;
        work->ranking = keep(work->classes + 1, sizeof *work->ranking);
        if (settings.labels) work->labels = read_labels(settings.labels, work->classes);
    }
    if (!scores || scores != work->classes * rows)
        die("output \"%s\" is %s, which is not a row of scores for each of %zu pictures",
            session->outputs->name, readable_shape(session->outputs), rows);
}

/* Reads some pictures, closes the gaps that bad ones leave, and runs the rest in batches. */
static void classify_group(classifier *work, const char *const *paths, size_t count, char *items,
                           picture_problem *problems) {
    const size_t bytes = bytes_of_tensor(&work->recipe->item);
    read_pictures(work->recipe, paths, count, work->threads, items, problems);
    size_t good = 0;
    for (size_t i = 0; i < count; i++) {
        if (problems[i].text[0]) continue;
        if (good < i) memcpy(items + good * bytes, items + i * bytes, bytes);
        good++;
    }
    for (size_t i = 0, next = 0; i < count; i++) {
        if (problems[i].text[0]) {
            report_failure(work, paths[i], problems[i].text);
            continue;
        }
        if (next % work->batch == 0)
            run_batch(work, items + next * bytes, smaller(good - next, work->batch));
        report_result(work, paths[i], next++ % work->batch);
    }
}

static int run(text_list operands) {
    if (settings.json) settings.format = FORMAT_JSON;
    const text_list paths = find_pictures(operands.items + 1, operands.count - 1);
    classifier work = {.session = {operands.items[0], chosen_options()}, .pictures = paths.count};
    prepare_classifier(&work);

    /* Whole batches, and several pictures for each thread, as some take longer than others. */
    const size_t group = (8 * (size_t)work.threads + work.batch - 1) / work.batch * work.batch;
    char *items = keep(group, bytes_of_tensor(&work.recipe->item));
    picture_problem *problems = keep(group, sizeof *problems);
    for (size_t done = 0; done < paths.count; done += group) {
        show_progress(done, paths.count, "pictures");
        classify_group(&work, paths.items + done, smaller(paths.count - done, group), items,
                       problems);
    }
    close_session(&work.session);
    if (work.failures && paths.count > 1)
        complain("%zu of %zu pictures could not be read", work.failures, paths.count);
    return work.failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

const subcommand classify_command = {
    .name = "classify",
    .summary = "Name what is in pictures",
    .operands = "MODEL PICTURE|FOLDER...",
    .least_operands = 2,
    .details = "Pictures are JPEG or PNG files, which are turned upright, resized, cropped and\n"
               "normalised as for ImageNet, or .bin files that hold the model's input as it is.\n"
               "Folders are searched to any depth. The scores are the model's first output. A\n"
               "picture that cannot be read is reported, the rest are done, and the status is 1.\n",
    .examples = "  lanner classify resnet50.onnx photos/ --labels imagenet.txt --softmax\n"
                "  lanner classify digits.onnx 7.png --stretch --mean 0 --std 1 --json\n",
    .options = {options, picture_options, model_options},
    .run = run,
};
