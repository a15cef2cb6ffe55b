/* Finds a model's files, tells their format, and passes them to its importer. */
#include "runtime/load.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

typedef struct {
    const char *path; /* NULL for a model in memory */
    import_request request;
    layer_rewriter *rewrite; /* may be NULL */
    void *context;
} model_files;

/* Whether the text begins so, in either case, after any byte-order mark and blank space. */
static bool begins_with(byte_span file, const char *prefix) {
    file = without_byte_order_mark(file);
    size_t at = 0;
    while (at < file.size && file.bytes[at] && strchr(" \t\r\n", file.bytes[at])) at++;
    const size_t length = strlen(prefix);
    return file.size - at >= length && !strncasecmp((const char *)file.bytes + at, prefix, length);
}

/* Names the things that people most often get in place of a model. */
static lanner_status refuse_impostor(byte_span file, const char *name, lanner_error *error) {
    static const struct {
        const char *start, *what;
    } impostors[] = {
        {"version https://git-lfs",
         "a Git LFS pointer, not the model; fetch it with `git lfs pull`"},
        {"<!doctype html", "an HTML page, not a model; download the raw file"},
        {"<html", "an HTML page, not a model; download the raw file"},
    };
    for (size_t i = 0; i < COUNT_OF(impostors); i++)
        if (begins_with(file, impostors[i].start))
            return fail(error, LANNER_INVALID_MODEL, "%s is %s", name, impostors[i].what);
    return LANNER_OK;
}

/* From the last dot of the file's name; empty if there is none. */
static const char *extension_of(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && !strchr(dot, '/') ? dot : path + strlen(path);
}

static lanner_status map_ncnn_weights(model_files *files, lanner_error *error) {
    file_set *set = files->request.files;
    static const char both[] = ".param.bin";
    const size_t length = strlen(files->path);
    const char *extension = files->path + length - MIN(length, strlen(both));
    if (strcasecmp(extension, both) != 0) extension = extension_of(files->path);
    const size_t stem = (size_t)(extension - files->path);
    char *path = ARENA_NEW(&set->memory, char, stem + sizeof ".bin");
    if (!path) return out_of_memory(error);
    memcpy(path, files->path, stem);
    const bool upper_case = *extension && isupper((unsigned char)extension[1]);
    memcpy(path + stem, upper_case ? ".BIN" : ".bin", sizeof ".bin");
    lanner_status status = map_file(set, path, &files->request.weights, error);
    if (status == LANNER_FILE_ERROR && upper_case) {
        memcpy(path + stem, ".bin", sizeof ".bin");
        status = map_file(set, path, &files->request.weights, error);
    }
    return status ? status : refuse_impostor(files->request.weights, path, error);
}

static lanner_status open_files(model_files *files, bool *is_ncnn, lanner_error *error) {
    import_request *request = &files->request;
    const char *path = files->path, *name = path ? path : "the model";
    if (path) TRY(map_file(request->files, path, &request->model, error));
    if (request->model.size == 0) return fail(error, LANNER_INVALID_MODEL, "%s is empty", name);
    TRY(refuse_impostor(request->model, name, error));
    *is_ncnn = begins_with(request->model, "7767517") || is_binary_param(request->model) ||
               (path && strcasecmp(extension_of(path), ".param") == 0);
    if (!path) return LANNER_OK;
    const char *slash = strrchr(path, '/');
    request->folder =
        slash ? arena_text(&request->files->memory, path, MAX((size_t)(slash - path), 1)) : ".";
    if (!request->folder) return out_of_memory(error);
    return *is_ncnn ? map_ncnn_weights(files, error) : LANNER_OK;
}

static void import_files(builder *build, const lanner_options *options, void *context,
                         imported_model *model) {
    model_files *files = context;
    bool is_ncnn = false;
    if (!build_check(build, open_files(files, &is_ncnn, build->error))) return;
    files->request.options = options;
    (is_ncnn ? import_ncnn : import_onnx)(build, &files->request, model);
    if (build_ok(build) && files->rewrite) rewrite_layers(build, files->rewrite, files->context);
    if (!build_ok(build) && files->path) prefix_error(build->error, "%.300s: ", files->path);
}

static lanner_status load_files(model_files files, const lanner_options *options,
                                lanner_model **model, lanner_error *error) {
    file_set mapped = {0};
    files.request.files = &mapped;
    const lanner_status status = load_model(import_files, &files, options, model, error);
    close_files(&mapped);
    return status;
}

lanner_status load_rewritten(const char *path, const lanner_options *options,
                             layer_rewriter *rewrite, void *context, lanner_model **model,
                             lanner_error *error) {
    return load_files((model_files){path, {.storage = CONSTANT_MAPPED}, rewrite, context}, options,
                      model, error);
}

lanner_status lanner_load(const char *path, const lanner_options *options, lanner_model **model,
                          lanner_error *error) {
    return load_rewritten(path ? path : "", options, NULL, NULL, model, error);
}

lanner_status lanner_load_memory(const void *bytes, size_t size, const void *weights,
                                 size_t weights_size, const lanner_options *options,
                                 lanner_model **model, lanner_error *error) {
    const import_request request = {{bytes, size}, {weights, weights_size}, CONSTANT_BORROWED};
    return load_files((model_files){NULL, request}, options, model, error);
}
