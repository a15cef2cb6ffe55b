/* Turns interleaved 8-bit pixels into planes of floats, with ncnn's fixed-point resizing. */
#include "native.h"

#include <math.h>
#include <stdlib.h>

/* These loops are left to the compiler, which needs byte shuffles and FMA to vectorise them. */
#if defined(__x86_64__) && defined(__GLIBC__)
#define VECTORISED __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define VECTORISED
#endif

#define WEIGHT_ONE 2048
#define MOST_CHANNELS 4

typedef struct {
    const uint8_t *pixels;
    Py_ssize_t width, height, stride;
    int channels;
} picture;

/* Where each channel of the picture goes. */
typedef struct {
    float *planes[MOST_CHANNELS];
    Py_ssize_t width, height;
} target;

/* A cell of the result lies between two of the picture's. */
typedef struct {
    int32_t first, second;
    int16_t weights[2];
} blend;

static blend find_blend(Py_ssize_t cell, Py_ssize_t size, Py_ssize_t new_size) {
    const float position = (float)(((double)cell + 0.5) * ((double)size / (double)new_size) - 0.5);
    const int32_t last = (int32_t)(size - 1);
    if (position < 0) return (blend){0, 0, {WEIGHT_ONE, 0}};
    if (position >= (float)last) return (blend){last, last, {0, WEIGHT_ONE}};
    const int32_t first = (int32_t)position;
    const float part = position - (float)first;
    return (blend){
        first,
        first + 1,
        {(int16_t)((1 - part) * WEIGHT_ONE + 0.5f), (int16_t)(part * WEIGHT_ONE + 0.5f)}};
}

static inline void split_pixels(const uint8_t *restrict row, Py_ssize_t width, int channels,
                                float *restrict a, float *restrict b, float *restrict c,
                                float *restrict d) {
    for (Py_ssize_t x = 0; x < width; x++) {
        a[x] = row[x * channels];
        if (channels > 1) b[x] = row[x * channels + 1];
        if (channels > 1) c[x] = row[x * channels + 2];
        if (channels > 3) d[x] = row[x * channels + 3];
    }
}

VECTORISED static void split_picture(const picture *source, const target *result) {
    for (Py_ssize_t y = 0; y < source->height; y++) {
        const uint8_t *row = source->pixels + y * source->stride;
        float *to[MOST_CHANNELS] = {0};
        for (int i = 0; i < source->channels; i++) to[i] = result->planes[i] + y * source->width;
        if (source->channels == 1) split_pixels(row, source->width, 1, to[0], NULL, NULL, NULL);
        else if (source->channels == 3)
            split_pixels(row, source->width, 3, to[0], to[1], to[2], NULL);
        else split_pixels(row, source->width, 4, to[0], to[1], to[2], to[3]);
    }
}

/* Gives one run of `width` numbers for each channel, with 7 bits of fraction. */
static inline void blend_columns(const uint8_t *restrict row, const blend *columns,
                                 Py_ssize_t width, int channels, int16_t *restrict blended) {
    for (Py_ssize_t x = 0; x < width; x++) {
        const blend column = columns[x];
        const uint8_t *left = row + (Py_ssize_t)column.first * channels,
                      *right = row + (Py_ssize_t)column.second * channels;
        for (int i = 0; i < channels; i++)
            blended[i * width + x] =
                (int16_t)((left[i] * column.weights[0] + right[i] * column.weights[1]) >> 4);
    }
}

static void resize_row(const picture *source, Py_ssize_t y, const blend *columns, Py_ssize_t width,
                       int16_t *blended) {
    const uint8_t *row = source->pixels + y * source->stride;
    if (source->channels == 1) blend_columns(row, columns, width, 1, blended);
    else if (source->channels == 3) blend_columns(row, columns, width, 3, blended);
    else blend_columns(row, columns, width, 4, blended);
}

VECTORISED static void blend_rows(const int16_t *upper, const int16_t *lower, blend row,
                                  Py_ssize_t width, float *restrict output) {
    for (Py_ssize_t x = 0; x < width; x++) {
        const int16_t from_upper = (int16_t)(upper[x] * row.weights[0] >> 16);
        const int16_t from_lower = (int16_t)(lower[x] * row.weights[1] >> 16);
        output[x] = (int16_t)((int16_t)(from_upper + from_lower + 2) >> 2);
    }
}

/* The two latest rows are kept resized, each in the slot of its parity. */
static bool resize_picture(const picture *source, const target *result) {
    const Py_ssize_t width = result->width, length = width * source->channels;
    blend *columns = malloc((size_t)width * sizeof(blend) + 2 * (size_t)length * sizeof(int16_t));
    if (!columns) return false;
    int16_t *slots = (int16_t *)(columns + width);
    for (Py_ssize_t x = 0; x < width; x++) columns[x] = find_blend(x, source->width, width);
    int32_t held[2] = {-1, -1};
    for (Py_ssize_t y = 0; y < result->height; y++) {
        const blend row = find_blend(y, source->height, result->height);
        for (int32_t line = row.first; line <= row.second; line++) {
            if (held[line % 2] != line)
                resize_row(source, line, columns, width, slots + line % 2 * length);
            held[line % 2] = line;
        }
        for (int i = 0; i < source->channels; i++)
            blend_rows(slots + row.first % 2 * length + i * width,
                       slots + row.second % 2 * length + i * width, row, width,
                       result->planes[i] + y * width);
    }
    free(columns);
    return true;
}

static bool fits(const picture *source, Py_ssize_t bytes, const target *result, Py_ssize_t room) {
    const Py_ssize_t sizes[] = {source->width, source->height, result->width, result->height};
    for (int i = 0; i < 4; i++)
        if (sizes[i] < 1 || sizes[i] > 1 << 24) return false;
    const Py_ssize_t row = source->width * source->channels;
    return (source->channels == 1 || source->channels == 3 || source->channels == 4) &&
           source->stride >= row && source->stride <= INT32_MAX &&
           bytes >= (source->height - 1) * source->stride + row &&
           room >= result->width * result->height * source->channels * (Py_ssize_t)sizeof(float);
}

/* With `reverses`, the first and third channels change places. */
static PyObject *split_channels(PyObject *module, PyObject *arguments) {
    (void)module;
    Py_buffer pixels, planes;
    picture source;
    target result;
    int reverses;
    if (!PyArg_ParseTuple(arguments, "y*nnnipw*nn", &pixels, &source.width, &source.height,
                          &source.stride, &source.channels, &reverses, &planes, &result.width,
                          &result.height))
        return NULL;
    source.pixels = pixels.buf;
    const bool valid = fits(&source, pixels.len, &result, planes.len);
    bool done = valid;
    if (valid) {
        for (int i = 0; i < source.channels; i++) {
            const int plane = reverses && source.channels > 1 && i < 3 ? 2 - i : i;
            result.planes[i] = (float *)planes.buf + plane * result.width * result.height;
        }
        PyThreadState *thread = PyEval_SaveThread();
        if (result.width == source.width && result.height == source.height)
            split_picture(&source, &result);
        else done = resize_picture(&source, &result);
        PyEval_RestoreThread(thread);
    }
    if (!valid)
        PyErr_Format(PyExc_ValueError,
                     "%zd bytes do not hold %zd by %zd pixels of %d channels in rows of %zd bytes, "
                     "or a size is not positive",
                     pixels.len, source.width, source.height, source.channels, source.stride);
    else if (!done) PyErr_NoMemory();
    PyBuffer_Release(&pixels);
    PyBuffer_Release(&planes);
    return done ? Py_NewRef(Py_None) : NULL;
}

VECTORISED static void scale_floats(float *numbers, size_t count, float scale, float shift) {
    for (size_t i = 0; i < count; i++) numbers[i] = fmaf(numbers[i], scale, shift);
}

static PyObject *normalize_plane(PyObject *module, PyObject *arguments) {
    (void)module;
    Py_buffer plane;
    float mean, norm;
    if (!PyArg_ParseTuple(arguments, "w*ff", &plane, &mean, &norm)) return NULL;
    scale_floats(plane.buf, (size_t)plane.len / sizeof(float), norm, -mean * norm);
    PyBuffer_Release(&plane);
    Py_RETURN_NONE;
}

VECTORISED static void weigh_colours(float *restrict red, const float *green, const float *blue,
                                     size_t count) {
    for (size_t i = 0; i < count; i++)
        red[i] = (float)((int32_t)(red[i] * 77 + green[i] * 150 + blue[i] * 29) >> 8);
}

/* The first of three planes of red, green and blue becomes their brightness. */
static PyObject *make_grey(PyObject *module, PyObject *arguments) {
    (void)module;
    Py_buffer planes;
    if (!PyArg_ParseTuple(arguments, "w*", &planes)) return NULL;
    const size_t count = (size_t)planes.len / sizeof(float) / 3;
    float *red = planes.buf;
    weigh_colours(red, red + count, red + 2 * count, count);
    PyBuffer_Release(&planes);
    Py_RETURN_NONE;
}

static PyMethodDef pixel_functions[] = {{"split_channels", split_channels, METH_VARARGS},
                                        {"normalize_plane", normalize_plane, METH_VARARGS},
                                        {"make_grey", make_grey, METH_VARARGS},
                                        {0}};
EXPORT_FUNCTIONS(pixel_functions)
