/* Makes a schedule from a list of steps. */
#include "cpu/schedule/phase.h"

/* Each lane must have about this many cycles of work to be worth handing to another thread. */
#define LEAST_LANE_CYCLES 12000

static void find_lifetimes(schedule *code) {
    for (size_t i = code->base.step_count; i-- > 0;) {
        for (size_t j = 0; j < code->steps[i]->operand_count; j++) {
            buffer *data = code->steps[i]->operands[j].buffer;
            if (!data) continue;
            data->first_step = i;
            data->by_rows = true;
        }
    }
    for (size_t i = 0; i < code->base.step_count; i++) {
        const step *self = code->steps[i];
        code->base.steps[i] = self->report;
        code->most_operands = MAX(code->most_operands, self->operand_count);
        for (const operand *use = self->operands; use < self->operands + self->operand_count;
             use++) {
            if (!use->buffer) continue;
            use->buffer->last_step = i;
            use->buffer->by_rows &= names_rows(use);
        }
    }
}

static int count_lanes(const lowering *lower) {
    double cycles = 0;
    for (size_t i = 0; i < lower->step_count; i++) {
        const step *self = lower->steps[i];
        cycles += (self->cell_cost * (double)self->columns + self->row_cost) * (double)self->rows;
    }
    return (int)MAX(MIN(cycles / LEAST_LANE_CYCLES, lower->target->threads), 1);
}

schedule *make_schedule(lowering *lower) {
    builder *build = lower->build;
    const int lanes = count_lanes(lower);
    schedule *code = BUILD_NEW(build, schedule, 1);
    phase *phases = BUILD_NEW(build, phase, lower->step_count);
    if (!phases) return NULL;
    *code =
        (schedule){.base = {BUILD_NEW(build, lanner_step, lower->step_count), lower->step_count},
                   .steps = lower->steps,
                   .lanes = BUILD_NEW(build, lane, (size_t)lanes),
                   .lane_count = 1};
    if (!build_ok(build)) return NULL;
    find_lifetimes(code);
    const size_t count = choose_phases(lower, lanes, phases);
    for (int i = 0; i < lanes; i++) code->lanes[i].stints = BUILD_NEW(build, stint, count);
    for (size_t i = 0; i < count && build_ok(build); i++) add_tasks(build, &phases[i], i, code);
    if (build_ok(build)) place_buffers(build, phases, count, code);
    if (build_ok(build)) add_waits(build, code, count);
    return build_ok(build) ? code : NULL;
}
