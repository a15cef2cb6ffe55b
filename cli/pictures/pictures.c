/* Finding pictures, and resizing, cropping and normalising them for a model. */
#include "pictures/pictures.h"

#include "numbers.h"
#include "pictures/resize.h"
#include "text.h"

#include <dirent.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { USUAL_SIDE = 224, LONGEST_SIDE = 1 << 15 };

static struct {
    const char *size, *mean, *deviation;
    double crop, range;
    int filter;
    bool stretch, bgr;
} settings = {.crop = 0.875, .range = 1};

const command_option picture_options[] = {
    {"size", 0, "WxH", "size of the input (default: the model's, or 224)", .text = &settings.size},
    {"crop", 0, "SHARE", "keep this much of the middle (default: 0.875)", .number = &settings.crop},
    {"stretch", 0, NULL, "keep the whole picture, not its proportions", .flag = &settings.stretch},
    {"filter", 0, "bilinear|bicubic", "how to resize (default: bilinear)",
     .choice = &settings.filter},
    {"range", 0, "WHITE", "scale pixels to 0..WHITE (default: 1)", .number = &settings.range},
    {"mean", 0, "R,G,B", "then subtract these (default: ImageNet's)", .text = &settings.mean},
    {"std", 0, "R,G,B", "then divide by these (default: ImageNet's)", .text = &settings.deviation},
    {"bgr", 0, NULL, "put blue first, in --mean and --std too", .flag = &settings.bgr},
    {0}};

/* ---- The recipe ---- */

static bool is_channel_count(int64_t size) { return size == 1 || size == 3; }

static void choose_size(picture_recipe *recipe) {
    int64_t *sides = recipe->item.shape + (recipe->channels_last ? 1 : 2);
    double asked[2] = {sides[1] < 0 ? USUAL_SIDE : (double)sides[1],
                       sides[0] < 0 ? USUAL_SIDE : (double)sides[0]};
    if (settings.size && parse_numbers("size", settings.size, asked, 2) == 1) asked[1] = asked[0];
    for (int i = 0; i < 2; i++)
        if (asked[i] < 1 || asked[i] > LONGEST_SIDE || asked[i] != floor(asked[i]))
            die_of_usage("--size: expected sides of 1 to %d pixels, found %g", LONGEST_SIDE,
                         asked[i]);
    sides[1] = recipe->width = (int)asked[0];
    sides[0] = recipe->height = (int)asked[1];
}

static void read_per_channel(const char *option, const char *text, int channels, double *values) {
    if (!text) return;
    const size_t count = parse_numbers(option, text, values, 3);
    if (count == 1) values[1] = values[2] = values[0];
    else if (count != (size_t)channels)
        die_of_usage("--%s: expected one number, or one for each of the model's %d channels",
                     option, channels);
}

/* Floats are normalised as ImageNet's were, on whatever range. Integers take the bytes as they are
 * unless the options say otherwise. */
static void fill_levels(picture_recipe *recipe) {
    static const double usual_means[] = {0.485, 0.456, 0.406, 0.449 /* grey */};
    static const double usual_deviations[] = {0.229, 0.224, 0.225, 0.226};
    const bool floats = holds_floats(recipe->item.type);
    const double range = floats || settings.range != 1 ? settings.range : 255;
    double means[3], deviations[3];
    for (int channel = 0; channel < 3; channel++) {
        const int colour = recipe->channels == 1 ? 3 : settings.bgr ? 2 - channel : channel;
        means[channel] = floats                             ? usual_means[colour] * range
                         : recipe->item.type == LANNER_INT8 ? 128
                                                            : 0;
        deviations[channel] = floats ? usual_deviations[colour] * range : 1;
    }
    read_per_channel("mean", settings.mean, recipe->channels, means);
    read_per_channel("std", settings.deviation, recipe->channels, deviations);
    for (int channel = 0; channel < recipe->channels; channel++) {
        if (deviations[channel] == 0) die_of_usage("--std: cannot divide by 0");
        double room[256];
        const lanner_tensor levels = {.type = recipe->item.type, .data = room};
        for (size_t byte = 0; byte < 256; byte++)
            set_number(&levels, byte,
                       ((double)byte * range / 255 - means[channel]) / deviations[channel]);
        memcpy(recipe->levels[channel], room, 256 * lanner_type_size(levels.type));
    }
}

const picture_recipe *make_recipe(const lanner_tensor *input) {
    if (settings.crop < 0.01 || settings.crop > 1)
        die_of_usage("--crop: expected a share from 0.01 to 1, found %g", settings.crop);
    picture_recipe *recipe = keep(1, sizeof *recipe);
    lanner_tensor *item = &recipe->item;
    *item = *input;
    if (item->rank < 0) *item = (lanner_tensor){input->name, input->type, 4, {1, 3, -1, -1}};
    recipe->channels_last = !is_channel_count(item->shape[1]) && is_channel_count(item->shape[3]);
    int64_t *channels = &item->shape[recipe->channels_last ? 3 : 1];
    if (*channels < 0) *channels = 3;
    if (item->rank != 4 || !is_channel_count(*channels))
        die("input \"%s\" is %s, but a picture needs [batch, 1 or 3, height, width] or "
            "[batch, height, width, 1 or 3]",
            input->name, readable_shape(input));
    item->shape[0] = 1;
    recipe->channels = (int)*channels;
    choose_size(recipe);
    fill_levels(recipe);
    return recipe;
}

/* ---- Finding ---- */

bool is_picture_name(const char *path) {
    return has_extension(path, ".jpg") || has_extension(path, ".jpeg") ||
           has_extension(path, ".png") || has_extension(path, ".jfif");
}

/* Hidden files are not pictures, whatever their names: macOS leaves a ._cat.jpg beside cat.jpg. */
static int is_visible(const struct dirent *entry) { return entry->d_name[0] != '.'; }

/* A .param.bin is an ncnn model, and a .bin beside that or a .param is its weights. */
static bool is_raw_picture(const char *path) {
    return has_extension(path, ".bin") && !strcasestr(basename(path), ".param.bin") &&
           !has_sibling(path, ".param") && !has_sibling(path, ".param.bin");
}

/* Reading a named pipe would wait for ever. A broken link is kept, to be reported. */
static bool is_worth_reading(const char *path) {
    struct stat status;
    return (is_picture_name(path) || is_raw_picture(path)) &&
           (stat(path, &status) != 0 || S_ISREG(status.st_mode));
}

/* Links to folders are not followed, as they may form a loop. */
static void add_folder(text_list *found, const char *folder) {
    struct dirent **entries;
    const int count = scandir(folder, &entries, is_visible, versionsort);
    if (count < 0) {
        add_text(found, folder); /* which is then reported like any file that cannot be read */
        return;
    }
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    for (int i = 0; i < count; i++) {
        const char *path = keep_text("%s%s%s", folder, slash, entries[i]->d_name);
        struct stat status;
        if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode)) add_folder(found, path);
        else if (is_worth_reading(path)) add_text(found, path);
        free(entries[i]);
    }
    free(entries);
}

text_list find_pictures(const char *const *paths, size_t count) {
    text_list found = {0};
    for (size_t i = 0; i < count; i++) {
        const size_t before = found.count;
        if (is_folder(paths[i])) add_folder(&found, paths[i]);
        else add_text(&found, paths[i]);
        if (found.count == before) die("there are no JPEG, PNG or .bin files in %s", paths[i]);
    }
    return found;
}

/* ---- One picture ---- */

/* By the weights of ITU-R 601. The pixels keep their places. */
static void make_grey(bitmap *picture) {
    for (int y = 0; y < picture->height; y++)
        for (int x = 0; x < picture->width; x++) {
            uint8_t *pixel = picture->origin + y * picture->down + x * picture->right;
            pixel[0] =
                (uint8_t)((19595 * pixel[0] + 38470 * pixel[1] + 7471 * pixel[2] + 32768) >> 16);
        }
    picture->channels = 1;
}

static resize_span middle_of(double whole, int count) {
    return (resize_span){whole, nearbyint((whole - count) / 2), count};
}

/* As torchvision's Resize and CenterCrop: the picture covers a frame of size / crop. */
static bitmap fit_picture(const picture_recipe *recipe, const bitmap *picture) {
    const double crop = settings.stretch ? 1 : settings.crop;
    double width = floor(recipe->width / crop), height = floor(recipe->height / crop);
    if (!settings.stretch) {
        if (width * picture->height > height * picture->width)
            height = floor(width * picture->height / picture->width);
        else width = floor(height * picture->width / picture->height);
    }
    return resize_bitmap(picture, middle_of(width, recipe->width),
                         middle_of(height, recipe->height), (picture_filter)settings.filter);
}

static void store_item(const picture_recipe *recipe, const bitmap *fitted, char *item) {
    const size_t size = lanner_type_size(recipe->item.type), channels = (size_t)recipe->channels;
    const size_t pixels = (size_t)recipe->width * (size_t)recipe->height;
    const size_t step = recipe->channels_last ? channels * size : size;
    for (size_t channel = 0; channel < channels; channel++) {
        const uint8_t *bytes = fitted->origin + (settings.bgr ? channels - 1 - channel : channel);
        const uint8_t *levels = recipe->levels[channel];
        char *plane = item + channel * size * (recipe->channels_last ? 1 : pixels);
        if (size == sizeof(float)) /* a copy of constant size is one instruction */
            for (size_t i = 0; i < pixels; i++)
                memcpy(plane + i * step, levels + bytes[i * channels] * size, sizeof(float));
        else
            for (size_t i = 0; i < pixels; i++)
                memcpy(plane + i * step, levels + bytes[i * channels] * size, size);
    }
}

static void convert_picture(const picture_recipe *recipe, file_contents file, char *item,
                            picture_problem *problem) {
    bitmap picture;
    if (decode_picture(file, &picture, problem)) {
        if (recipe->channels == 1) make_grey(&picture);
        const bitmap fitted = fit_picture(recipe, &picture);
        if (fitted.memory) store_item(recipe, &fitted, item);
        else reject_picture(problem, "out of memory");
        free(fitted.memory);
    }
    free(picture.memory);
}

static void read_picture(const picture_recipe *recipe, const char *path, char *item,
                         picture_problem *problem) {
    const size_t bytes = bytes_of_tensor(&recipe->item);
    file_contents file;
    const char *reason = read_contents(path, &file);
    problem->text[0] = '\0';
    if (reason) reject_picture(problem, "%s", reason);
    else if (!has_extension(path, ".bin")) convert_picture(recipe, file, item, problem);
    else if (file.size == bytes) memcpy(item, file.bytes, bytes);
    else
        reject_picture(problem, "expected %zu bytes (%d x %d x %d %s), found %zu", bytes,
                       recipe->channels, recipe->height, recipe->width,
                       lanner_type_name(recipe->item.type), file.size);
    free(file.bytes);
}

bool check_picture(const char *path, picture_problem *problem) {
    file_contents file;
    const char *reason = read_contents(path, &file);
    if (reason) return reject_picture(problem, "%s", reason);
    bitmap picture;
    const bool decoded = decode_picture(file, &picture, problem);
    free(picture.memory);
    free(file.bytes);
    return decoded;
}

/* ---- Many pictures ---- */

typedef struct {
    const picture_recipe *recipe;
    const char *const *paths;
    size_t count;
    char *items;
    picture_problem *problems;
    atomic_size_t next;
} picture_queue;

static void *drain_queue(void *context) {
    picture_queue *queue = context;
    const size_t bytes = bytes_of_tensor(&queue->recipe->item);
    for (size_t i; (i = atomic_fetch_add(&queue->next, 1)) < queue->count;)
        read_picture(queue->recipe, queue->paths[i], queue->items + i * bytes, &queue->problems[i]);
    return NULL;
}

void read_pictures(const picture_recipe *recipe, const char *const *paths, size_t count,
                   int threads, void *items, picture_problem *problems) {
    picture_queue queue = {recipe, paths, count, items, problems};
    pthread_t *helpers = reallocate(NULL, (size_t)threads, sizeof *helpers);
    size_t started = 0;
    while (started + 1 < (size_t)threads && started + 1 < count &&
           pthread_create(&helpers[started], NULL, drain_queue, &queue) == 0)
        started++;
    drain_queue(&queue);
    while (started) pthread_join(helpers[--started], NULL);
    free(helpers);
}
