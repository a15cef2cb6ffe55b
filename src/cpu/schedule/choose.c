/* The cost model, and the choice of phases that minimises it. All costs are cycles of one lane. */
#include "cpu/schedule/phase.h"

#include <math.h>

#define SYNC_CYCLES 600
#define TASK_CYCLES 150
/* Bytes a cycle that activations cost: in a shared buffer at all, when they outgrow the core's
 * cache, and when another core has them. */
#define SHARED_RATE 100.0
#define SPILL_RATE 32.0
#define REMOTE_RATE 5.0
/* The rows at a border pass both ways, and a kernel comes upon them a line at a time. */
#define BORDER_RATE 2.0
/* Bytes a cycle at which weights stream behind the arithmetic, and the part that it does not hide.
 */
#define STREAM_RATE 10.0
#define EXPOSED_STREAM_RATE 96.0
/* The share of the second-level cache that one band's activations may fill. */
#define BAND_SHARE 0.6
/* A chain that costs so many times the best way to run its steps will not gain by growing. */
#define HOPELESS 1.4

typedef struct {
    double cache_bytes;
    int lanes;
} machine;

static double touched_bytes(const step *self, const operand *use, range rows) {
    if (!use->buffer || use->buffer->home == IN_CONSTANT || !range_length(rows)) return 0;
    if (!use->pitch) return (double)use->width;
    /* Rows that interleave, as a planar image's pixels do, each take a share of the whole. */
    if (use->width > use->pitch)
        return (double)use->buffer->bytes * (double)range_length(rows) / (double)self->rows;
    return (double)use->width * (double)range_length(operand_rows(use, rows));
}

/* What one lane touches in a phase. */
typedef struct {
    double own, shared; /* bytes of activations */
    double remote;      /* of the shared ones, those that another lane wrote or will read */
    double widest;      /* the most for one step */
    double weights;
} footprint;

static footprint measure(const machine *cpu, const phase *group, const range *rows) {
    footprint total = {0};
    for (size_t i = 0; i < group->count; i++) {
        const step *self = group->steps[i];
        double here = 0;
        for (const operand *use = self->operands; use < self->operands + self->operand_count;
             use++) {
            double bytes = touched_bytes(self, use, rows[i]);
            if (bytes == 0) continue;
            if (use->writes)
                bytes /= !use->pitch ? group->row_parts * group->column_parts : group->column_parts;
            else if (!use->pitch && use->buffer->home == IN_INPUT) bytes /= group->row_parts;
            here += bytes;
            if (stays_in_lane(group, use->buffer)) {
                total.own += use->writes ? bytes : 0;
                continue;
            }
            total.shared += bytes;
            if (use->buffer->home != IN_WORKSPACE) continue;
            /* A lane usually owns an equal share of a buffer's rows. */
            const double usual = touched_bytes(self, use, (range){0, self->rows}) / cpu->lanes;
            total.remote += MAX(bytes - (use->writes ? usual / group->column_parts : usual), 0);
        }
        total.widest = MAX(total.widest, here);
        total.weights += (double)self->weight_bytes / group->column_parts;
    }
    return total;
}

static double step_cost(const phase *group, const step *self, range rows, double weight_passes) {
    const double count = (double)round_up(range_length(rows), self->quantum);
    const double columns = (double)divide_up(self->columns, group->column_parts);
    const double weights =
        (double)self->weight_bytes * columns / (double)self->columns * weight_passes;
    const double arithmetic = (self->cell_cost * columns + self->row_cost) * count +
                              (self->column_cost * columns + TASK_CYCLES) * (double)group->bands;
    return MAX(arithmetic, weights / STREAM_RATE) + weights / EXPOSED_STREAM_RATE;
}

/* Sets the phase's bands. Infinite if it cannot run so. */
static double phase_cost(const machine *cpu, phase *group) {
    /* The last lane's share is the largest; a middle lane has a border on both sides. */
    const int parts = group->row_parts;
    range units = share_of((range){0, group->units}, parts / 2, parts);
    units.begin = MAX(units.end - divide_up(group->units, parts), 0);
    range rows[MAX_CHAIN];
    if (!trace_rows(group, units, NULL, rows)) return INFINITY;
    const footprint whole = measure(cpu, group, rows);
    const double room = cpu->cache_bytes * BAND_SHARE;

    group->bands = 1;
    double spilled = 0;
    if (whole.widest > room * 1.5) {
        spilled = whole.shared;
        if (whole.own > 0) {
            group->bands =
                MIN((int64_t)ceil((whole.own + whole.shared) / room), range_length(units));
            range band_rows[MAX_CHAIN];
            trace_rows(group, share_of(units, group->bands / 2, group->bands), rows, band_rows);
            if (measure(cpu, group, band_rows).own > cpu->cache_bytes) spilled += 2 * whole.own;
        }
    }
    const double passes = whole.weights > cpu->cache_bytes - room ? (double)group->bands : 1;
    double cost = whole.shared / SHARED_RATE + spilled / SPILL_RATE +
                  whole.remote / (group->column_parts > 1 ? REMOTE_RATE : BORDER_RATE);
    for (size_t i = 0; i < group->count; i++)
        cost += step_cost(group, group->steps[i], rows[i], passes);
    return cost + (parts * group->column_parts > 1 ? SYNC_CYCLES : 0);
}

/* Sets the best division of the phase among lanes. */
static double divide_phase(const machine *cpu, phase *group) {
    count_units(group);
    phase best = *group;
    double least = INFINITY;
    for (int lanes = cpu->lanes; lanes > 0; lanes = lanes > 4 ? lanes / 2 : lanes > 1) {
        const int64_t most_columns = group->count == 1 ? MIN(group->steps[0]->columns, lanes) : 1;
        for (int columns = 1; columns <= most_columns; columns++) {
            if (lanes % columns && columns != most_columns) continue;
            group->column_parts = columns;
            group->row_parts = (int)MIN(lanes / columns, group->units);
            const double cost = phase_cost(cpu, group);
            if (cost < least) best = *group;
            least = MIN(least, cost);
        }
        /* Fewer lanes can only win where the work is on a par with waiting. */
        if (least > 8 * SYNC_CYCLES) break;
    }
    *group = best;
    return least;
}

static bool holds_in_every_lane(const phase *group) {
    range rows[MAX_CHAIN];
    for (int part = 0; part < group->row_parts; part++)
        if (!trace_rows(group, share_of((range){0, group->units}, part, group->row_parts), NULL,
                        rows))
            return false;
    return true;
}

size_t choose_phases(lowering *lower, int lanes, phase *phases) {
    const machine cpu = {(double)lower->target->cache_bytes, lanes};
    const size_t count = lower->step_count;
    /* least[i] is the cost of the first i steps, and phases[i - 1] the last phase among them. */
    double *least = BUILD_NEW(lower->build, double, count + 1);
    if (!least) return 0;
    for (size_t end = 1; end <= count; end++) {
        least[end] = INFINITY;
        for (size_t length = 1; length <= MIN(end, MAX_CHAIN); length++) {
            phase group = {lower->steps + end - length, end - length, length};
            const double before = least[end - length], cost = before + divide_phase(&cpu, &group);
            if (length > 1 && cost - before > HOPELESS * (least[end] - before) + 4 * SYNC_CYCLES)
                break;
            if (cost >= least[end] || !holds_in_every_lane(&group)) continue;
            least[end] = cost;
            phases[end - 1] = group;
        }
    }
    size_t first = count;
    for (size_t end = count; end > 0; end = phases[first].first) phases[--first] = phases[end - 1];
    for (size_t i = first; i < count; i++) phases[i - first] = phases[i];
    return count - first;
}
