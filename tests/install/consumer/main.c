/* A program that uses an installed Lanner: it prints the model's scores for a blank digit. */
#include <lanner.h>
#include <lanner_points.h>
#include <stdio.h>

/* The library has functions of these names inside it. */
int fail(const lanner_error *error) { return fprintf(stderr, "%s\n", error->message) != 0; }
void emit(float score) { printf("%.9g\n", score); }

int main(int count, char **arguments) {
    static float pixels[28 * 28];
    const lanner_tensor input = {NULL, LANNER_FLOAT32, 4, {1, 1, 28, 28}, pixels};
    lanner_tensor scores;
    lanner_model *model;
    lanner_error error;
    if (lanner_load(arguments[count - 1], NULL, &model, &error) ||
        lanner_run(model, &input, 1, &scores, NULL, &error))
        return fail(&error);
    for (size_t i = 0; i < lanner_tensor_count(&scores); i++) emit(((float *)scores.data)[i]);
    lanner_tensor_free(&scores);
    lanner_model_free(model);
    return 0;
}
