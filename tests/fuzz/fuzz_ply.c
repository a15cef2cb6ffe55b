/* Fuzzes the command's reader of PLY files. Whatever it accepts must read again once written. */
#include "clouds/cloud.h"

#include <stdlib.h>
#include <string.h>

static void write_and_read(const point_cloud *cloud, ply_encoding encoding) {
    enum { MOST_ROWS = 4 };
    const size_t rows = cloud->count < MOST_ROWS ? cloud->count : MOST_ROWS;
    file_contents written;
    FILE *stream = open_memstream(&written.bytes, &written.size);
    write_ply(stream, (point_selection){cloud, NULL, rows}, encoding);
    fclose(stream);
    point_cloud again;
    if (parse_ply(written, &again) || again.count != rows ||
        again.field_count != cloud->field_count)
        abort();
    free_cloud(&again);
    free(written.bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    const file_contents contents = {memcpy(reallocate(NULL, size + 1, 1), bytes, size), size};
    contents.bytes[size] = '\0';
    point_cloud cloud;
    if (!parse_ply(contents, &cloud)) write_and_read(&cloud, (ply_encoding)(size % 3));
    free_cloud(&cloud);
    free(contents.bytes);
    return 0;
}
