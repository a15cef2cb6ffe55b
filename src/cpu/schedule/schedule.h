/* A schedule: for each lane (one thread's share), a list of stints of tasks.
 *
 * Steps are grouped into phases. Within a phase the lanes never wait for each other: either the
 * phase is one step, cut by rows and columns, or it is a chain of steps that each lane runs depth
 * first on its own rows, band by band, with the intermediates in its own cache. Before its stint in
 * a phase, a lane waits only for those stints of other lanes that touch the same memory. */
#ifndef LANNER_CPU_SCHEDULE_H
#define LANNER_CPU_SCHEDULE_H

#include "cpu/lower.h"

/* A task as it is stored. Without a step, it moves rows to the start of a sliding buffer. */
typedef struct {
    const step *step;
    size_t step_index;
    range rows, columns; /* when sliding, `rows` are bytes */
    size_t *shifts;      /* for each operand, the bytes that its buffer has slid; may be NULL */
    int64_t last_row;
    const buffer *sliding;
} planned_task;

/* Lane `lane` must have finished `stints` of its stints. */
typedef struct {
    int lane;
    size_t stints;
} wait;

typedef struct {
    size_t phase;
    planned_task *tasks;
    wait *waits;
    size_t task_count, wait_count;
} stint;

typedef struct {
    stint *stints;
    size_t stint_count;
} lane;

typedef struct {
    program base;
    step **steps;
    lane *lanes;
    int lane_count;
    size_t most_operands;
    /* The workspace is the shared buffers, then each lane's memory: scratch, then its buffers. */
    size_t shared_bytes, lane_bytes;
} schedule;

/* NULL after a failure, which is left in the builder. */
schedule *make_schedule(lowering *lower);

lanner_status run_schedule(const schedule *code, char *workspace, const program_call *call,
                           lanner_error *error);

#endif
