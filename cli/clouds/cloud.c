/* Loads a cloud of any format, and saves one as a table: .npy, or KITTI's bare float32 rows. */
#include "clouds/cloud.h"

#include "npy.h"
#include "numbers.h"
#include "text.h"

#include <stdlib.h>
#include <string.h>

/* Elements of one type keep their bits. */
static void copy_element(const lanner_tensor *to, size_t target, const lanner_tensor *from,
                         size_t source) {
    const size_t size = lanner_type_size(to->type);
    if (to->type != from->type) set_number(to, target, number_at(from, source));
    else memcpy((char *)to->data + target * size, (char *)from->data + source * size, size);
}

static point_cloud split_table(const lanner_tensor *table, size_t rows, size_t columns,
                               size_t named) {
    point_cloud cloud = {reallocate(NULL, columns, sizeof(point_field)), columns, rows,
                         .axes = {0, 1, 2}, .encoding = PLY_LITTLE_ENDIAN};
    for (size_t i = 0; i < columns; i++) {
        point_field *field = &cloud.fields[i];
        *field = (point_field){i < named ? (const char *[]){"x", "y", "z", "intensity"}[i]
                                         : keep_text("field%zu", i),
                               {NULL, table->type, 1, {(int64_t)rows}}};
        give_room(&field->values);
        for (size_t row = 0; row < rows; row++)
            copy_element(&field->values, row, table, row * columns + i);
    }
    return cloud;
}

static const char *parse_npy_cloud(file_contents contents, point_cloud *cloud) {
    lanner_tensor table;
    const char *problem = parse_npy(contents, &table);
    if (problem) return problem;
    const int rank = table.rank;
    if (rank < 2 || table.shape[rank - 1] < 3 ||
        lanner_tensor_count(&table) != (size_t)(table.shape[rank - 2] * table.shape[rank - 1]))
        problem = keep_text("expected rows of x, y, z and other fields, found the shape %s",
                            readable_shape(&table));
    else if (table.shape[rank - 2])
        *cloud =
            split_table(&table, (size_t)table.shape[rank - 2], (size_t)table.shape[rank - 1], 3);
    lanner_tensor_free(&table);
    return problem;
}

static const char *parse_bare_cloud(file_contents contents, size_t columns, point_cloud *cloud) {
    if (contents.size % (columns * sizeof(float)))
        return keep_text("its %zu bytes are not whole rows of %zu float32 numbers; see --columns",
                         contents.size, columns);
    const lanner_tensor table = {.type = LANNER_FLOAT32, .data = contents.bytes};
    if (contents.size)
        *cloud = split_table(&table, contents.size / (columns * sizeof(float)), columns, 4);
    return NULL;
}

point_cloud load_cloud(const char *path, file_contents contents, size_t columns) {
    point_cloud cloud = {0};
    const char *problem = "it is not a PLY, .npy or KITTI .bin file";
    if (is_ply(contents)) problem = parse_ply(contents, &cloud);
    else if (is_npy(contents)) problem = parse_npy_cloud(contents, &cloud);
    else if (has_extension(path, ".bin")) problem = parse_bare_cloud(contents, columns, &cloud);
    if (!problem && !cloud.count) problem = "it has no points";
    if (problem) die("cannot read %s: %s", path, problem);
    return cloud;
}

static lanner_type common_type(const point_cloud *cloud, const size_t *fields, size_t count) {
    const lanner_type first = cloud->fields[fields[0]].values.type;
    bool same = true, narrow = true;
    for (size_t i = 0; i < count; i++) {
        const lanner_type type = cloud->fields[fields[i]].values.type;
        same &= type == first;
        narrow &= type == LANNER_FLOAT32 || lanner_type_size(type) <= 2;
    }
    return same ? first : narrow ? LANNER_FLOAT32 : LANNER_FLOAT64;
}

/* Columns past the fields are zero. */
static lanner_tensor field_table(point_selection points, const size_t *fields, size_t count,
                                 lanner_type type, size_t columns) {
    lanner_tensor table = {NULL, type, 2, {(int64_t)points.count, (int64_t)columns}};
    give_room(&table);
    memset(table.data, 0, bytes_of_tensor(&table));
    for (size_t row = 0; row < points.count; row++)
        for (size_t i = 0; i < count; i++)
            copy_element(&table, row * columns + i, &points.cloud->fields[fields[i]].values,
                         selected_row(points, row));
    return table;
}

lanner_tensor cloud_coordinates(const point_cloud *cloud) {
    const lanner_type type = common_type(cloud, cloud->axes, 3);
    const lanner_tensor table =
        field_table((point_selection){cloud, NULL, cloud->count}, cloud->axes, 3,
                    holds_floats(type) ? type : LANNER_FLOAT64, 3);
    return (lanner_tensor){NULL, table.type, 3, {1, table.shape[0], 3}, table.data};
}

void save_table(const char *path, point_selection points, size_t columns) {
    const point_cloud *cloud = points.cloud;
    const size_t count = cloud->field_count, *axes = cloud->axes;
    size_t *order = memcpy(keep(count, sizeof *order), axes, sizeof cloud->axes);
    for (size_t i = 0, placed = 3; i < count; i++) {
        if (cloud->fields[i].length_type)
            die("cannot write %s: only PLY can hold the lists in \"%s\"", path,
                cloud->fields[i].name);
        if (i != axes[0] && i != axes[1] && i != axes[2]) order[placed++] = i;
    }
    const bool bare = !has_extension(path, ".npy");
    const lanner_type type = common_type(cloud, order, count);
    if (bare && count > columns)
        die("cannot write %s: the points have %zu fields; pass --columns %zu to keep them", path,
            count, count);
    if (bare && type != LANNER_FLOAT32 && lanner_type_size(type) > 2)
        complain("%s holds float32, so the %s values are rounded", path, lanner_type_name(type));
    lanner_tensor table =
        field_table(points, order, count, bare ? LANNER_FLOAT32 : type, bare ? columns : count);
    save_tensor(path, &table);
    lanner_tensor_free(&table);
}
