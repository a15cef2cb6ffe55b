/* Cuts a phase into each lane's tasks. In a chain, each step runs as far as the next band needs,
 * and the buffers between steps slide: rows that are still needed move to the front. */
#include "cpu/schedule/phase.h"

typedef struct {
    builder *build;
    const phase *group;
    stint *turn;
    range columns;
    range left[MAX_CHAIN]; /* each step's rows that the lane has yet to compute */
} cutter;

static planned_task *next_task(cutter *cut) {
    stint *turn = cut->turn;
    planned_task *tasks =
        arena_grow(cut->build->memory, turn->tasks, turn->task_count, sizeof *tasks);
    if (!tasks && build_ok(cut->build)) build_check(cut->build, out_of_memory(cut->build->error));
    if (!tasks) return NULL;
    turn->tasks = tasks;
    return &tasks[turn->task_count++];
}

/* The first row of the buffer that any step has yet to read or write. */
static int64_t first_live_row(const cutter *cut, const buffer *data) {
    int64_t first = INT64_MAX;
    for (size_t i = 0; i < cut->group->count; i++) {
        const step *self = cut->group->steps[i];
        for (size_t j = 0; j < self->operand_count && range_length(cut->left[i]); j++)
            if (self->operands[j].buffer == data)
                first = MIN(first, operand_rows(&self->operands[j], cut->left[i]).begin);
    }
    return first;
}

static void slide(cutter *cut, buffer *data) {
    const int64_t first = first_live_row(cut, data), pitch = (int64_t)data->pitch;
    if (first == INT64_MAX) return;
    if (first < data->held.end) {
        data->carries_rows = true;
        planned_task *move = first > data->held.begin ? next_task(cut) : NULL;
        if (move)
            *move = (planned_task){.sliding = data,
                                   .rows = {(first - data->held.begin) * pitch,
                                            (data->held.end - data->held.begin) * pitch}};
    }
    data->held = (range){first, MAX(first, data->held.end)};
}

/* Calls `visit` for each buffer that the chain keeps in the lane, at the step that first writes it.
 */
static void each_lane_buffer(cutter *cut, void (*visit)(cutter *, buffer *)) {
    for (size_t i = 0; i < cut->group->count; i++) {
        const step *self = cut->group->steps[i];
        for (size_t j = 0; j < self->operand_count; j++) {
            buffer *data = self->operands[j].buffer;
            if (data && data->first_step == cut->group->first + i &&
                stays_in_lane(cut->group, data))
                visit(cut, data);
        }
    }
}

static void empty_buffer(cutter *cut, buffer *data) {
    (void)cut;
    if (data->home != IN_LANE) data->bytes = 0;
    data->home = IN_LANE;
    data->held = (range){0};
}

static void advance_step(cutter *cut, size_t index, int64_t end) {
    const step *self = cut->group->steps[index];
    const range rows = {cut->left[index].begin, end};
    if (!range_length(rows)) return;
    planned_task *work = next_task(cut);
    size_t *shifts = BUILD_NEW(cut->build, size_t, self->operand_count);
    if (!work || !shifts) return;
    const range columns = cut->group->count == 1 ? cut->columns : (range){0, self->columns};
    *work = (planned_task){self,   cut->group->first + index,           rows, columns,
                           shifts, .last_row = cut->left[index].end - 1};
    cut->left[index].begin = end;
    for (size_t i = 0; i < self->operand_count; i++) {
        buffer *data = self->operands[i].buffer;
        if (!data || data->home != IN_LANE) continue;
        shifts[i] = (size_t)data->held.begin * data->pitch;
        data->held.end = MAX(data->held.end, operand_rows(&self->operands[i], rows).end);
        data->bytes = MAX(data->bytes, (size_t)range_length(data->held) * data->pitch);
    }
}

static void cut_lane(cutter *cut, range units) {
    const phase *group = cut->group;
    range limits[MAX_CHAIN], reached[MAX_CHAIN];
    trace_rows(group, units, NULL, limits);
    for (size_t i = 0; i < group->count; i++) cut->left[i] = limits[i];
    each_lane_buffer(cut, empty_buffer);
    for (int64_t band = 0; band < group->bands && build_ok(cut->build); band++) {
        each_lane_buffer(cut, slide);
        trace_rows(group, (range){units.begin, share_of(units, band, group->bands).end}, limits,
                   reached);
        for (size_t i = 0; i < group->count; i++) advance_step(cut, i, reached[i].end);
    }
}

void add_tasks(builder *build, const phase *group, size_t index, schedule *code) {
    for (int part = 0; part < group->row_parts * group->column_parts; part++) {
        lane *owner = &code->lanes[part];
        cutter cut = {build, group, &owner->stints[owner->stint_count++]};
        cut.turn->phase = index;
        cut.columns = share_of((range){0, group->steps[0]->columns}, part % group->column_parts,
                               group->column_parts);
        cut_lane(&cut,
                 share_of((range){0, group->units}, part / group->column_parts, group->row_parts));
        code->lane_count = MAX(code->lane_count, part + 1);
    }
}
