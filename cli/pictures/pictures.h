/* Picture files as a model's input. */
#ifndef LANNER_CLI_PICTURES_H
#define LANNER_CLI_PICTURES_H

#include "command.h"
#include "pictures/decode.h"

/* --size, --crop, --mean and so on. */
extern const command_option picture_options[];

/* How pictures become items of one input. */
typedef struct {
    lanner_tensor item; /* the input, with a batch of 1 and no data */
    int width, height, channels;
    bool channels_last;
    uint8_t levels[3][256 * sizeof(double)]; /* each channel's element for each byte */
} picture_recipe;

/* Combines the options with what the model declares. Dies if the input is not for pictures. */
const picture_recipe *make_recipe(const lanner_tensor *input);

/* Whether the name is that of a JPEG or PNG file. */
bool is_picture_name(const char *path);

/* Files stand for themselves, and a folder for the pictures and .bin files anywhere in it, in
 * order of name. Dies if there are none. */
text_list find_pictures(const char *const *paths, size_t count);

/* Whether a JPEG or PNG file can be read to its end. */
bool check_picture(const char *path, picture_problem *problem);

/* Reads pictures side by side on several threads, each into its place in `items`. A problem's text
 * stays empty if its picture was read. A .bin file holds an item as it is. */
void read_pictures(const picture_recipe *recipe, const char *const *paths, size_t count,
                   int threads, void *items, picture_problem *problems);

#endif
