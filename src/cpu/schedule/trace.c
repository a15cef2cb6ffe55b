/* Follows rows backwards through a chain of steps. */
#include "cpu/schedule/phase.h"

static int64_t input_line(const row_map *map, int64_t row, int64_t shift, int64_t *image) {
    const int64_t line = row / map->output_width;
    *image = line / map->output_height;
    const int64_t scaled = (line - *image * map->output_height) * map->scale + shift;
    return MIN(MAX(scaled, 0) / map->divisor, map->input_height - 1);
}

range operand_rows(const operand *use, range rows) {
    const row_map *map = use->map;
    if (!map || rows.begin >= rows.end) return rows;
    int64_t first_image, last_image;
    const int64_t first = input_line(map, rows.begin, map->low, &first_image);
    const int64_t last = input_line(map, rows.end - 1, map->high, &last_image);
    return (range){(first_image * map->input_height + first) * map->input_width,
                   (last_image * map->input_height + last + 1) * map->input_width};
}

bool names_rows(const operand *use) {
    return use->pitch && use->pitch == use->buffer->pitch && use->offset + use->width <= use->pitch;
}

bool stays_in_lane(const phase *group, const buffer *data) {
    return (data->home == IN_WORKSPACE || data->home == IN_LANE) && data->by_rows &&
           data->first_step >= group->first && data->last_step < group->first + group->count &&
           group->count > 1;
}

static bool writes_shared(const phase *group, const step *self) {
    for (size_t i = 0; i < self->operand_count; i++)
        if (self->operands[i].writes && !stays_in_lane(group, self->operands[i].buffer))
            return true;
    return false;
}

void count_units(phase *group) {
    group->units = 0;
    for (size_t i = 0; i < group->count; i++) {
        const step *self = group->steps[i];
        const int64_t units = self->rows / self->granule;
        if (writes_shared(group, self) && (!group->units || units < group->units))
            group->units = units;
    }
    /* Keeps the products of units and rows far from overflow. */
    group->units = clamp(group->units, 1, 1 << 20);
}

static range hull(range a, range b) {
    if (a.begin >= a.end) return b;
    return b.begin >= b.end ? a : (range){MIN(a.begin, b.begin), MAX(a.end, b.end)};
}

static range owned_rows(const phase *group, const step *self, range units) {
    if (!writes_shared(group, self)) return (range){0};
    const int64_t granules = self->rows / self->granule;
    return (range){granules * units.begin / group->units * self->granule,
                   granules * units.end / group->units * self->granule};
}

/* Stands for a read of a buffer that no range of rows describes. */
static const range every_row = {0, INT64_MAX};

bool trace_rows(const phase *group, range units, const range *limits, range *rows) {
    for (size_t i = 0; i < group->count; i++)
        for (size_t j = 0; j < group->steps[i]->operand_count; j++)
            if (group->steps[i]->operands[j].buffer)
                group->steps[i]->operands[j].buffer->wanted = (range){0};

    for (size_t i = group->count; i-- > 0;) {
        const step *self = group->steps[i];
        const range owned = owned_rows(group, self, units);
        range needed = owned;
        for (const operand *use = self->operands; use < self->operands + self->operand_count;
             use++) {
            if (!use->writes || !range_length(use->buffer->wanted)) continue;
            if (!names_rows(use) || use->map || use->buffer->wanted.end == every_row.end)
                return false;
            needed = hull(needed, use->buffer->wanted);
        }
        if (self->granule > 1)
            needed = (range){needed.begin / self->granule * self->granule,
                             round_up(needed.end, self->granule)};
        if (limits) {
            needed.end = needed.begin + round_up(range_length(needed), self->quantum);
            needed.end = MIN(needed.end, limits[i].end);
        } else {
            needed.end = MIN(needed.end, self->rows);
            const bool strays = needed.begin != owned.begin || needed.end != owned.end;
            if (strays && writes_shared(group, self)) return false;
        }
        rows[i] = needed;
        if (!range_length(needed)) continue;
        for (const operand *use = self->operands; use < self->operands + self->operand_count; use++)
            if (use->buffer && !use->writes && use->buffer->home != IN_CONSTANT)
                use->buffer->wanted = hull(use->buffer->wanted,
                                           names_rows(use) ? operand_rows(use, needed) : every_row);
    }
    return true;
}
