/* Runs a schedule on the thread team.
 *
 * Each worker has a lane of its own, but any worker may run any lane's next stint. A worker that
 * waits for a lane on which nobody is working does that lane's work itself. So a run never waits
 * for a thread that is asleep, descheduled between stints or absent. */
#include "cpu/schedule/schedule.h"

#include "base/team.h"

#include <sched.h>
#include <stdatomic.h>
#include <string.h>

/* Turns of a spin-wait: before an idle lane is taken for unattended, and between yields. */
#define PATIENCE 100
#define TURNS_PER_YIELD 400

typedef struct {
    /* Twice the stints finished, plus one while the next is running. */
    _Alignas(2 * CACHE_LINE) atomic_size_t state;
} lane_progress;

typedef struct {
    const schedule *code;
    const program_call *call;
    char *workspace;
    lane_progress *progress;
    void **addresses; /* for each lane, room for a step's operands */
    size_t address_pitch;
    double *seconds; /* when profiling: for each lane, the time in each step */
    atomic_bool failed;
    lanner_error *error;
} race;

static char *lane_memory(const race *run, int index) {
    return run->workspace + run->code->shared_bytes + (size_t)index * run->code->lane_bytes;
}

static uintptr_t home_address(const race *run, const buffer *data, int index) {
    switch (data->home) {
    case IN_WORKSPACE: return (uintptr_t)run->workspace;
    case IN_LANE: return (uintptr_t)lane_memory(run, index);
    case IN_INPUT: return (uintptr_t)run->call->inputs[data->port];
    case IN_OUTPUT: return (uintptr_t)run->call->outputs[data->port];
    default: return 0;
    }
}

static void run_task(race *run, const planned_task *planned, int index) {
    const step *self = planned->step;
    void **data = run->addresses + (size_t)index * run->address_pitch;
    for (size_t i = 0; i < self->operand_count; i++) {
        const operand *use = &self->operands[i];
        data[i] = !use->buffer
                      ? NULL
                      : (void *)(home_address(run, use->buffer, index) + use->buffer->offset +
                                 use->offset + use->origin - planned->shifts[i]);
    }
    lanner_error error;
    const task work = {
        self->settings,          planned->rows, planned->columns, planned->last_row, data,
        lane_memory(run, index), &error};
    if (self->exact_denormals) keep_denormals();
    const lanner_status status = self->run(&work);
    if (self->exact_denormals) flush_denormals();
    if (status != LANNER_OK && !atomic_exchange(&run->failed, true)) *run->error = error;
}

static void run_stint(race *run, const stint *turn, int index) {
    for (size_t task_index = 0; task_index < turn->task_count; task_index++) {
        const planned_task *next = &turn->tasks[task_index];
        if (atomic_load_explicit(&run->failed, memory_order_relaxed)) return;
        if (!next->step) {
            char *start = lane_memory(run, index) + next->sliding->offset;
            memmove(start, start + next->rows.begin, (size_t)range_length(next->rows));
            continue;
        }
        const double began = run->seconds ? clock_seconds() : 0;
        run_task(run, next, index);
        if (run->seconds)
            run->seconds[(size_t)index * run->code->base.step_count + next->step_index] +=
                clock_seconds() - began;
    }
}

/* What one worker knows. Reading another lane's progress is a cache miss, so it remembers. */
typedef struct {
    race *run;
    size_t finished[MAX_THREADS];
    bool unattended[MAX_THREADS]; /* this worker ran the lane's last stint */
} worker_state;

static size_t look_at(worker_state *worker, int index) {
    const size_t state =
        atomic_load_explicit(&worker->run->progress[index].state, memory_order_acquire);
    if (state > 2 * worker->finished[index]) worker->unattended[index] = false;
    worker->finished[index] = state / 2;
    return state;
}

#define RAN (-1)

/* Runs the next stint of the goal's lane if it can, and if the goal includes it. Returns what
 * stands in the way: a wait on lane RAN if nothing did, and the goal itself if the lane is busy or
 * has got that far. */
static wait try_lane(worker_state *worker, wait goal) {
    race *run = worker->run;
    const int index = goal.lane;
    size_t state = look_at(worker, index);
    if (state % 2 || state / 2 >= goal.stints) return goal;
    const stint *turn = &run->code->lanes[index].stints[state / 2];
    for (size_t i = 0; i < turn->wait_count; i++) {
        const wait need = turn->waits[i];
        if (worker->finished[need.lane] < need.stints &&
            look_at(worker, need.lane) / 2 < need.stints)
            return need;
    }
    if (!atomic_compare_exchange_strong(&run->progress[index].state, &state, state + 1))
        return goal;
    run_stint(run, turn, index);
    atomic_store_explicit(&run->progress[index].state, state + 2, memory_order_release);
    worker->finished[index] = state / 2 + 1;
    worker->unattended[index] = true;
    return (wait){RAN};
}

/* Follows the waits to a stint that can run, and runs it. Each wait leads to an earlier phase, so
 * the path ends. A helper takes no stint beyond those it waits for: its own lane would stand still
 * meanwhile. */
static bool help_lane(worker_state *worker, wait goal) {
    for (wait blocker; (blocker = try_lane(worker, goal)).lane != RAN; goal = blocker)
        if (blocker.lane == goal.lane) return false;
    return true;
}

/* `is_own`: whether the lane is this worker's to run without first waiting for its owner. */
static void finish_lane(worker_state *worker, int index, bool is_own) {
    const wait goal = {index, worker->run->code->lanes[index].stint_count};
    for (unsigned turn = 1; worker->finished[index] < goal.stints; turn++) {
        const wait blocker = is_own ? try_lane(worker, goal) : goal;
        if (!is_own) look_at(worker, index);
        const bool ran =
            blocker.lane == RAN || ((worker->unattended[blocker.lane] || turn % PATIENCE == 0) &&
                                    help_lane(worker, blocker));
        if (ran) turn = 0;
        else if (turn % TURNS_PER_YIELD) spin_pause();
        else sched_yield();
    }
}

static void work(void *context, int index) {
    worker_state worker;
    worker.run = context;
    const uint64_t caller_mode = flush_denormals();
    const int lanes = worker.run->code->lane_count;
    for (int i = 0; i < lanes; i++) {
        worker.finished[i] = 0;
        worker.unattended[i] = false;
    }
    finish_lane(&worker, index, true);
    for (int other = 1; index == 0 && other < lanes; other++) finish_lane(&worker, other, false);
    restore_float_mode(caller_mode);
}

/* Steps overlap and interleave, so each is given its slowest lane's time, and they are laid end to
 * end. */
static void report_steps(const race *run, double start) {
    const program *code = &run->code->base;
    for (size_t i = 0; i < code->step_count; i++) {
        lanner_step report = code->steps[i];
        report.start = start;
        for (int index = 0; index < run->code->lane_count; index++)
            report.seconds =
                MAX(report.seconds, run->seconds[(size_t)index * code->step_count + i]);
        start += report.seconds;
        run->call->profile(run->call->context, &report);
    }
}

lanner_status run_schedule(const schedule *code, char *workspace, const program_call *call,
                           lanner_error *error) {
    const size_t lanes = (size_t)code->lane_count;
    char room[8192];
    arena scratch = ARENA_OVER(room);
    lane_progress progress[MAX_THREADS];
    race run = {code, call, workspace, progress, .error = error};
    /* A cache line's gap keeps the lanes' lists apart. */
    run.address_pitch = code->most_operands + CACHE_LINE / sizeof(void *);
    run.addresses = ARENA_NEW(&scratch, void *, lanes *run.address_pitch);
    if (call->profile) run.seconds = ARENA_NEW(&scratch, double, lanes * code->base.step_count);
    if (!run.addresses || (call->profile && !run.seconds)) {
        arena_release(&scratch);
        return out_of_memory(error);
    }
    for (size_t i = 0; i < lanes; i++) atomic_init(&progress[i].state, 0);
    const double start = call->profile ? clock_seconds() - call->started : 0;
    team_run(code->lane_count, work, &run);
    if (call->profile && !run.failed) report_steps(&run, start);
    arena_release(&scratch);
    return run.failed ? error->status : LANNER_OK;
}
