/* Draws a 7, and asks a model which digit it is.
 *
 *     cc examples/c/digit.c -Iinclude -Lbuild -llanner -Wl,-rpath,build -o build/digit
 *     build/digit examples/digits/digits.onnx */
#include <lanner.h>

#include <stdio.h>

enum { SIDE = 28 };

static void draw_seven(float picture[SIDE][SIDE]) {
    for (int thickness = 0; thickness < 3; thickness++) {
        for (int x = 7; x < 21; x++) picture[6 + thickness][x] = 1;
        for (int y = 7; y < 24; y++) picture[y][22 - y / 2 + thickness] = 1;
    }
}

static lanner_status read_digit(lanner_model *model, size_t *digit, lanner_error *error) {
    float picture[SIDE][SIDE] = {{0}};
    draw_seven(picture);
    const lanner_tensor input = {"picture", LANNER_FLOAT32, 4, {1, 1, SIDE, SIDE}, picture};
    lanner_tensor output;
    const lanner_status status = lanner_run(model, &input, 1, &output, NULL, error);
    if (status != LANNER_OK) return status;

    const float *scores = output.data;
    *digit = 0;
    for (size_t i = 1; i < lanner_tensor_count(&output); i++)
        if (scores[i] > scores[*digit]) *digit = i;
    lanner_tensor_free(&output);
    return LANNER_OK;
}

int main(int count, char **arguments) {
    if (count != 2) {
        fputs("usage: digit MODEL\n", stderr);
        return 2;
    }
    /* Naming the one output that is wanted makes room for one enough, whatever the file holds. */
    const lanner_options options = {.outputs = (const char *[]){"scores"}, .output_count = 1};
    lanner_model *model = NULL;
    lanner_error error;
    size_t digit;
    lanner_status status = lanner_load(arguments[1], &options, &model, &error);
    if (status == LANNER_OK) status = read_digit(model, &digit, &error);
    lanner_model_free(model);
    if (status == LANNER_OK) printf("It is a %zu.\n", digit);
    else fprintf(stderr, "%s\n", error.message);
    return status != LANNER_OK;
}
