/* lanner sample: thins a point cloud by furthest point sampling. */
#include "clouds/cloud.h"
#include "command.h"
#include "lanner_points.h"
#include "npy.h"
#include "text.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ENCODING_OF_INPUT = -1 };

static const char *output_path, *indices_path;
static int start, columns = 4, encoding = ENCODING_OF_INPUT;

static const command_option options[] = {
    {"output", 'o', "FILE", "a .ply, .npy or .bin file (default: print an ASCII PLY)",
     .text = &output_path},
    {"indices", 0, "FILE", "also save the int32 indices, as .npy or bare", .text = &indices_path},
    {"start", 0, "INDEX", "the first point to pick (default: 0)", .integer = &start},
    {"ply", 0, "ascii|binary", "how to write a PLY file (default: as the input is)",
     .choice = &encoding},
    {"columns", 0, "N", "float32 numbers for each point of a .bin file (default: 4)",
     .integer = &columns, .least = 3},
    {0}};

/* The header quotes a stranger's file, so a terminal gets it with control characters escaped. */
static void print_ply(point_selection points) {
    const ply_encoding chosen = encoding == ENCODING_OF_INPUT ? PLY_ASCII : (ply_encoding)encoding;
    if (!isatty(STDOUT_FILENO)) {
        write_ply(stdout, points, chosen);
        return;
    }
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    if (stream) write_ply(stream, points, PLY_ASCII);
    if (!stream || fclose(stream)) die("out of memory");
    for (const char *line = strtok(text, "\n"); line; line = strtok(NULL, "\n")) {
        print_visibly(stdout, line);
        putchar('\n');
    }
    free(text);
}

static void save_sample(point_selection points) {
    if (!output_path) {
        print_ply(points);
    } else if (has_extension(output_path, ".ply")) {
        FILE *stream = begin_output(output_path);
        write_ply(stream, points,
                  encoding == ENCODING_OF_INPUT ? points.cloud->encoding : (ply_encoding)encoding);
        finish_output(stream);
    } else {
        save_table(output_path, points, (size_t)columns);
    }
}

static int sample(text_list operands) {
    const char *path = operands.items[0], *wanted = operands.items[1];
    const long long count = strtoll(wanted, NULL, 10);
    if (count < 1 || wanted[strspn(wanted, "0123456789")])
        die_of_usage("expected a COUNT of 1 or more, found \"%s\"", wanted);
    if (output_path && !has_extension(output_path, ".ply") && !has_extension(output_path, ".npy") &&
        !has_extension(output_path, ".bin"))
        die_of_usage("expected --output to end in .ply, .npy or .bin, found \"%s\"", output_path);

    const file_contents contents = require_contents(path);
    point_cloud cloud = load_cloud(path, contents, (size_t)columns);
    lanner_tensor coordinates = cloud_coordinates(&cloud), picks;
    const lanner_tensor first = {.type = LANNER_INT32, .data = &start};
    lanner_error error;
    if (lanner_furthest_point_sampling(&coordinates, count, &first, NULL, 1, &picks, &error))
        die("cannot sample %s: %s", path, error.message);
    if ((size_t)count > cloud.count)
        complain("%s has only %zu points, so its first one is repeated", path, cloud.count);
    if (cloud.has_faces) complain("only the vertices of %s are kept", path);

    save_sample((point_selection){&cloud, picks.data, (size_t)count});
    if (indices_path)
        save_tensor(indices_path, &(lanner_tensor){NULL, LANNER_INT32, 1, {count}, picks.data});
    lanner_tensor_free(&picks);
    lanner_tensor_free(&coordinates);
    free_cloud(&cloud);
    free(contents.bytes);
    return EXIT_SUCCESS;
}

const subcommand sample_command = {
    .name = "sample",
    .summary = "Thin a point cloud to points that lie as far apart as possible",
    .operands = "CLOUD COUNT",
    .least_operands = 2,
    .most_operands = 2,
    .details =
        "CLOUD is a PLY file, a .npy table whose rows start with x, y and z, or a KITTI .bin\n"
        "file. Points are written in the order in which they were picked, each with all of\n"
        "its fields.\n",
    .examples = "  lanner sample scan.ply 4096 -o thin.ply\n"
                "  lanner sample sweep.pcd.bin 16384 --columns 5 -o thin.npy\n",
    .options = {options},
    .run = sample};
