/* libjpeg, libpng and libexif, set up to give what Pillow's convert("RGB") gives after
 * exif_transpose(): alpha and colour profiles are ignored, as they were in training. */
#include "pictures/decode.h"

#include <jpeglib.h>

#include <jerror.h> /* after jpeglib.h, whose version it reads */
#include <libexif/exif-data.h>
#include <png.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PIXELS = 1 << 28, MOST_JPEG_SCANS = 1000 };

static const char exif_signature[6] = "Exif\0";

bool reject_picture(picture_problem *problem, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem->text, sizeof problem->text, format, arguments);
    va_end(arguments);
    return false;
}

bitmap create_bitmap(int width, int height, int channels) {
    uint8_t *memory = malloc((size_t)width * (size_t)height * (size_t)channels);
    return (bitmap){memory, memory, width, height, channels, channels, (ptrdiff_t)width * channels};
}

bitmap swap_axes(bitmap picture) {
    return (bitmap){picture.memory,   picture.origin, picture.height, picture.width,
                    picture.channels, picture.down,   picture.right};
}

static bool make_canvas(bitmap *picture, size_t width, size_t height, int channels,
                        picture_problem *problem) {
    if (width * height > MOST_PIXELS)
        return reject_picture(problem, "%zu x %zu is over the limit of %d pixels", width, height,
                              MOST_PIXELS);
    *picture = create_bitmap((int)width, (int)height, channels);
    return picture->memory || reject_picture(problem, "out of memory");
}

/* ---- EXIF ---- */

/* `tiff` is what follows the signature. Returns 1, which is upright, where there is no answer. */
static int read_orientation(const uint8_t *tiff, size_t size) {
    uint8_t *block = malloc(sizeof exif_signature + size);
    if (!block) return 1;
    memcpy(mempcpy(block, exif_signature, sizeof exif_signature), tiff, size);
    ExifData *exif = exif_data_new_from_data(block, (unsigned)(sizeof exif_signature + size));
    const ExifEntry *entry =
        exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : NULL;
    int orientation = 1;
    if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2)
        orientation = exif_get_short(entry->data, exif_data_get_byte_order(exif));
    else if (entry && entry->format == EXIF_FORMAT_LONG && entry->size >= 4)
        orientation = (int)exif_get_long(entry->data, exif_data_get_byte_order(exif));
    exif_data_unref(exif);
    free(block);
    return orientation;
}

/* Orientations 1 to 4 are upright, mirrored, turned over and flipped; 5 to 8 are the same after
 * the axes are swapped. */
static void turn_upright(bitmap *picture, int orientation) {
    if (orientation < 1 || orientation > 8) return;
    if (orientation > 4) *picture = swap_axes(*picture);
    const int mirroring = (orientation - 1) % 4;
    if (mirroring == 1 || mirroring == 2) {
        picture->origin += (picture->width - 1) * picture->right;
        picture->right = -picture->right;
    }
    if (mirroring >= 2) {
        picture->origin += (picture->height - 1) * picture->down;
        picture->down = -picture->down;
    }
}

/* ---- JPEG ---- */

typedef struct {
    struct jpeg_decompress_struct decoder;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    picture_problem *problem;
} jpeg_reader;

static void jpeg_failed(j_common_ptr common) {
    jpeg_reader *reader = (jpeg_reader *)common;
    char message[JMSG_LENGTH_MAX];
    reader->errors.format_message(common, message);
    reject_picture(reader->problem, "%s", message);
    longjmp(reader->escape, 1);
}

/* libjpeg only warns of lost pixels, and paints them grey. Other warnings are harmless. */
static void jpeg_warned(j_common_ptr common, int level) {
    const int code = common->err->msg_code;
    if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER)) jpeg_failed(common);
}

/* Each scan of a progressive file is a pass over the whole picture, however few bytes it has. */
static void jpeg_progressed(j_common_ptr common) {
    jpeg_reader *reader = (jpeg_reader *)common;
    if (reader->decoder.input_scan_number <= MOST_JPEG_SCANS) return;
    reject_picture(reader->problem, "it has over %d scans", MOST_JPEG_SCANS);
    longjmp(reader->escape, 1);
}

/* JPEG files hold their inks inverted. The pixels keep their four-byte places. */
static void convert_inks(bitmap *picture) {
    const uint8_t *end = picture->memory + picture->height * picture->down;
    for (uint8_t *pixel = picture->memory; pixel < end; pixel += 4)
        for (int ink = 0; ink < 3; ink++)
            pixel[ink] = (uint8_t)((pixel[ink] * pixel[3] + 127) / 255);
    picture->channels = 3;
}

static int jpeg_orientation(const struct jpeg_decompress_struct *decoder) {
    const size_t skip = sizeof exif_signature;
    for (jpeg_saved_marker_ptr marker = decoder->marker_list; marker; marker = marker->next)
        if (marker->data_length > skip && memcmp(marker->data, exif_signature, skip) == 0)
            return read_orientation(marker->data + skip, marker->data_length - skip);
    return 1;
}

static bool read_jpeg(jpeg_reader *reader, file_contents file, bitmap *picture) {
    struct jpeg_decompress_struct *decoder = &reader->decoder;
    if (setjmp(reader->escape)) return false;
    jpeg_create_decompress(decoder);
    decoder->progress = &reader->progress;
    jpeg_mem_src(decoder, (const uint8_t *)file.bytes, file.size);
    jpeg_save_markers(decoder, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(decoder, TRUE);
    const bool inks = decoder->out_color_space == JCS_CMYK;
    if (!inks) decoder->out_color_space = JCS_RGB;
    if (!make_canvas(picture, decoder->image_width, decoder->image_height, inks ? 4 : 3,
                     reader->problem))
        return false;
    jpeg_start_decompress(decoder);
    while (decoder->output_scanline < decoder->output_height) {
        JSAMPROW row = picture->memory + decoder->output_scanline * picture->down;
        jpeg_read_scanlines(decoder, &row, 1);
    }
    if (inks) convert_inks(picture);
    turn_upright(picture, jpeg_orientation(decoder));
    return true;
}

static bool decode_jpeg(file_contents file, bitmap *picture, picture_problem *problem) {
    jpeg_reader reader = {.progress.progress_monitor = jpeg_progressed, .problem = problem};
    reader.decoder.err = jpeg_std_error(&reader.errors);
    reader.errors.error_exit = jpeg_failed;
    reader.errors.emit_message = jpeg_warned;
    const bool decoded = read_jpeg(&reader, file, picture);
    jpeg_destroy_decompress(&reader.decoder);
    return decoded;
}

/* ---- PNG ---- */

static void png_failed(png_structp decoder, const char *message) {
    reject_picture(png_get_error_ptr(decoder), "damaged PNG file: %s", message);
    png_longjmp(decoder, 1);
}

static void png_warned(png_structp decoder, const char *message) { (void)decoder, (void)message; }

static void png_take_bytes(png_structp decoder, png_bytep bytes, size_t count) {
    file_contents *rest = png_get_io_ptr(decoder);
    if (count > rest->size) png_error(decoder, "it is truncated");
    memcpy(bytes, rest->bytes, count);
    rest->bytes += count;
    rest->size -= count;
}

static bool read_png(png_structp decoder, png_infop facts, bitmap *picture) {
    if (setjmp(png_jmpbuf(decoder))) return false;
    png_read_info(decoder, facts);
    png_set_expand(decoder);
    png_set_strip_16(decoder);
    png_set_strip_alpha(decoder);
    png_set_gray_to_rgb(decoder);
    const int passes = png_set_interlace_handling(decoder);
    png_read_update_info(decoder, facts);
    if (!make_canvas(picture, png_get_image_width(decoder, facts),
                     png_get_image_height(decoder, facts), 3, png_get_error_ptr(decoder)))
        return false;
    for (int pass = 0; pass < passes; pass++)
        for (int y = 0; y < picture->height; y++)
            png_read_row(decoder, picture->memory + y * picture->down, NULL);
    png_read_end(decoder, facts);
    png_uint_32 size;
    png_bytep exif;
    if (png_get_eXIf_1(decoder, facts, &size, &exif))
        turn_upright(picture, read_orientation(exif, size));
    return true;
}

static bool decode_png(file_contents file, bitmap *picture, picture_problem *problem) {
    png_structp decoder =
        png_create_read_struct(PNG_LIBPNG_VER_STRING, problem, png_failed, png_warned);
    png_infop facts = png_create_info_struct(decoder);
    png_set_read_fn(decoder, &file, png_take_bytes);
    const bool decoded =
        facts ? read_png(decoder, facts, picture) : reject_picture(problem, "out of memory");
    png_destroy_read_struct(&decoder, &facts, NULL);
    return decoded;
}

bool decode_picture(file_contents file, bitmap *picture, picture_problem *problem) {
    *picture = (bitmap){0};
    if (file.size == 0) return reject_picture(problem, "the file is empty");
    if (strncmp(file.bytes, "\xFF\xD8", 2) == 0) return decode_jpeg(file, picture, problem);
    if (strncmp(file.bytes, "\x89PNG", 4) == 0) return decode_png(file, picture, problem);
    return reject_picture(problem, "it is not a JPEG or PNG picture");
}
