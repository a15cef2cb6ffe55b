/* Turns interleaved 8-bit pixels into planes of floats, with ncnn's fixed-point resizing. */
#include "native.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* These loops are left to the compiler, which needs byte shuffles and FMA to vectorise them. */
#if defined(__x86_64__) && defined(__GLIBC__)
#define VECTORISED __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define VECTORISED
#endif

#define WEIGHT_ONE 2048
#define MOST_CHANNELS 4
#define OVERREAD 8

typedef struct {
    const uint8_t *pixels;
    Py_ssize_t width, height, stride;
    int channels;
} picture;

/* Where the first `channels` of the picture's channels go. */
typedef struct {
    float *planes[MOST_CHANNELS];
    Py_ssize_t width, height;
    int channels;
} target;

/* A cell of the result lies between `first` and the next of the picture's. */
typedef struct {
    int32_t first;
    int16_t weights[2];
} blend;

static blend find_blend(Py_ssize_t cell, Py_ssize_t size, Py_ssize_t new_size) {
    const float exact = (float)(((double)cell + 0.5) * ((double)size / (double)new_size) - 0.5);
    const float position = exact < 0 ? 0 : exact > (float)(size - 1) ? (float)(size - 1) : exact;
    const float part = position - (float)(int32_t)position;
    return (blend){
        (int32_t)position,
        {(int16_t)((1 - part) * WEIGHT_ONE + 0.5f), (int16_t)(part * WEIGHT_ONE + 0.5f)}};
}

static inline void split_pixels(const uint8_t *restrict row, Py_ssize_t width, int channels,
                                float *restrict a, float *restrict b, float *restrict c,
                                float *restrict d) {
    for (Py_ssize_t x = 0; x < width; x++) {
        a[x] = row[x * channels];
        if (channels > 1) b[x] = row[x * channels + 1];
        if (channels > 1) c[x] = row[x * channels + 2];
        if (d) d[x] = row[x * channels + 3];
    }
}

VECTORISED static void split_picture(const picture *source, const target *result) {
    for (Py_ssize_t y = 0; y < source->height; y++) {
        const uint8_t *row = source->pixels + y * source->stride;
        float *to[MOST_CHANNELS] = {0};
        for (int i = 0; i < result->channels; i++) to[i] = result->planes[i] + y * source->width;
        if (source->channels == 1) split_pixels(row, source->width, 1, to[0], NULL, NULL, NULL);
        else if (source->channels == 3)
            split_pixels(row, source->width, 3, to[0], to[1], to[2], NULL);
        else if (!to[3]) split_pixels(row, source->width, 4, to[0], to[1], to[2], NULL);
        else split_pixels(row, source->width, 4, to[0], to[1], to[2], to[3]);
    }
}

/* What resizing keeps for each column of the result. */
typedef struct {
    blend *columns;
    uint32_t *left, *right; /* the two pixels that it blends */
    int16_t *rows;          /* the two latest, each in the slot of its parity, channel by channel */
    uint8_t *last_row;      /* a copy with room after it, since a pixel is read as four bytes */
} workspace;

/* Gives one run of numbers for each channel, with 7 bits of fraction. */
VECTORISED static void resize_row(const uint8_t *row, int channels, const workspace *room,
                                  const target *result, int16_t *restrict blended) {
    const Py_ssize_t width = result->width;
    const blend *columns = room->columns;
    uint32_t *restrict left = room->left, *restrict right = room->right;
    for (Py_ssize_t x = 0; x < width; x++) {
        const uint8_t *pixel = row + (Py_ssize_t)columns[x].first * channels;
        memcpy(&left[x], pixel, sizeof *left);
        if (channels > 1) memcpy(&right[x], pixel + channels, sizeof *right);
    }
    for (int shift = 0; shift < 8 * result->channels; shift += 8, blended += width)
        for (Py_ssize_t x = 0; x < width; x++) {
            const uint32_t next = channels > 1 ? right[x] >> shift : left[x] >> 8;
            blended[x] = (int16_t)(((left[x] >> shift & 255) * columns[x].weights[0] +
                                    (next & 255) * columns[x].weights[1]) >>
                                   4);
        }
}

VECTORISED static void blend_rows(const int16_t *upper, const int16_t *lower, blend row,
                                  Py_ssize_t width, float *restrict output) {
    for (Py_ssize_t x = 0; x < width; x++) {
        const int16_t from_upper = (int16_t)(upper[x] * row.weights[0] >> 16);
        const int16_t from_lower = (int16_t)(lower[x] * row.weights[1] >> 16);
        output[x] = (int16_t)((int16_t)(from_upper + from_lower + 2) >> 2);
    }
}

static void resize_rows(const picture *source, const target *result, const workspace *room) {
    const Py_ssize_t width = result->width, length = width * result->channels;
    const Py_ssize_t row_bytes = source->width * source->channels;
    const Py_ssize_t end = (source->height - 1) * source->stride + row_bytes;
    for (Py_ssize_t x = 0; x < width; x++) room->columns[x] = find_blend(x, source->width, width);
    int32_t held[2] = {-1, -1};
    for (Py_ssize_t y = 0; y < result->height; y++) {
        const blend row = find_blend(y, source->height, result->height);
        const int32_t second = row.first + (row.weights[1] != 0);
        for (int32_t line = row.first; line <= second; line++) {
            if (held[line % 2] == line) continue;
            const uint8_t *pixels = source->pixels + line * source->stride;
            if (line * source->stride + row_bytes + OVERREAD > end)
                pixels = memcpy(room->last_row, pixels, (size_t)row_bytes);
            resize_row(pixels, source->channels, room, result, room->rows + line % 2 * length);
            held[line % 2] = line;
        }
        for (int i = 0; i < result->channels; i++)
            blend_rows(room->rows + row.first % 2 * length + i * width,
                       room->rows + second % 2 * length + i * width, row, width,
                       result->planes[i] + y * width);
    }
}

static bool resize_picture(const picture *source, const target *result) {
    const size_t width = (size_t)result->width, numbers = 2 * width * MOST_CHANNELS;
    const size_t row_bytes = (size_t)source->width * (size_t)source->channels + OVERREAD;
    workspace room = {calloc(1, width * (sizeof(blend) + 2 * sizeof(uint32_t)) +
                                    numbers * sizeof(int16_t) + row_bytes)};
    if (!room.columns) return false;
    room.left = (uint32_t *)(room.columns + width);
    room.right = room.left + width;
    room.rows = (int16_t *)(room.right + width);
    room.last_row = (uint8_t *)(room.rows + numbers);
    resize_rows(source, result, &room);
    free(room.columns);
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
           room >= result->width * result->height * result->channels * (Py_ssize_t)sizeof(float);
}

/* With `reverses`, the first and third channels change places. */
static PyObject *split_channels(PyObject *module, PyObject *arguments) {
    (void)module;
    Py_buffer pixels, planes;
    picture source;
    target result;
    int reverses, keeps_alpha;
    if (!PyArg_ParseTuple(arguments, "y*nnnippw*nn", &pixels, &source.width, &source.height,
                          &source.stride, &source.channels, &reverses, &keeps_alpha, &planes,
                          &result.width, &result.height))
        return NULL;
    source.pixels = pixels.buf;
    result.channels = source.channels - (source.channels == MOST_CHANNELS && !keeps_alpha);
    const bool valid = fits(&source, pixels.len, &result, planes.len);
    bool done = valid;
    if (valid) {
        for (int i = 0; i < result.channels; i++) {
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

/* An empty sequence gives `absent`. */
static float number_at(PyObject *sequence, Py_ssize_t index, float absent) {
    if (PyErr_Occurred() || PySequence_Size(sequence) <= 0) return absent;
    PyObject *item = PySequence_GetItem(sequence, index);
    const double number = item ? PyFloat_AsDouble(item) : absent;
    Py_XDECREF(item);
    return (float)number;
}

/* The blobs are [batch, channels, plane]. */
static PyObject *normalize_planes(PyObject *module, PyObject *arguments) {
    (void)module;
    Py_buffer blobs;
    Py_ssize_t channels, plane;
    PyObject *means, *norms;
    if (!PyArg_ParseTuple(arguments, "w*nnOO", &blobs, &channels, &plane, &means, &norms))
        return NULL;
    const Py_ssize_t planes =
        plane > 0 && channels > 0 ? blobs.len / (Py_ssize_t)sizeof(float) / plane : 0;
    for (Py_ssize_t i = 0; i < planes; i++) {
        const float mean = number_at(means, i % channels, 0),
                    norm = number_at(norms, i % channels, 1);
        if (PyErr_Occurred()) break;
        scale_floats((float *)blobs.buf + i * plane, (size_t)plane, norm, -mean * norm);
    }
    PyBuffer_Release(&blobs);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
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
                                        {"normalize_planes", normalize_planes, METH_VARARGS},
                                        {"make_grey", make_grey, METH_VARARGS},
                                        {0}};
EXPORT_FUNCTIONS(pixel_functions)
