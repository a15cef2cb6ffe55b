/* Phases, as the scheduler's files share them. */
#ifndef LANNER_CPU_PHASE_H
#define LANNER_CPU_PHASE_H

#include "cpu/schedule/schedule.h"

#define MAX_CHAIN 12

typedef struct {
    step *const *steps;
    size_t first, count; /* `steps` is the list from `first` on */
    int row_parts, column_parts;
    int64_t units; /* the rows of every step are divided among lanes in so many equal shares */
    int64_t bands; /* in each lane */
} phase;

/* The rows of an operand that these rows of its step touch. */
range operand_rows(const operand *use, range rows);
bool names_rows(const operand *use);
/* Whether only this phase uses the buffer, and can keep it in each lane's own memory. */
bool stays_in_lane(const phase *group, const buffer *data);

/* Sets `units`. */
void count_units(phase *group);
/* Finds the rows of each step that a lane must compute to finish these units. With `limits`, each
 * step's rows for the whole lane, they are rounded up to the step's quantum. Without, returns false
 * if the lane would have to read what another lane writes. */
bool trace_rows(const phase *group, range units, const range *limits, range *rows);

/* Groups the steps into the phases that cost least. Returns how many it wrote. */
size_t choose_phases(lowering *lower, int lanes, phase *phases);

void add_tasks(builder *build, const phase *group, size_t index, schedule *code);
void place_buffers(builder *build, const phase *phases, size_t count, schedule *code);
void add_waits(builder *build, schedule *code, size_t phase_count);

#endif
