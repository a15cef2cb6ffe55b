/* Finds which stints of other lanes each stint must wait for, by comparing the bytes they touch.
 * That covers both a neighbour's results and memory that is being used again. */
#include "cpu/schedule/phase.h"

/* Stints more than this many phases back are waited for without looking; they are long over. */
#define LOOK_BACK 4

typedef struct {
    const operand *use;
    size_t port; /* of an output, plus one; 0 for the workspace */
    size_t begin, end;
} extent;

typedef struct {
    extent *extents;
    size_t count;
} stint_extents;

/* The bands of one operand make one extent. */
static void add_extent(stint_extents *list, extent added) {
    for (extent *old = list->extents; old < list->extents + list->count; old++) {
        if (old->use != added.use) continue;
        old->begin = MIN(old->begin, added.begin);
        old->end = MAX(old->end, added.end);
        return;
    }
    list->extents[list->count++] = added;
}

static stint_extents find_extents(builder *build, const stint *turn) {
    size_t uses = 0;
    for (size_t i = 0; i < turn->task_count; i++)
        uses += turn->tasks[i].step ? turn->tasks[i].step->operand_count : 0;
    stint_extents list = {BUILD_NEW(build, extent, uses)};
    for (size_t i = 0; list.extents && i < turn->task_count; i++) {
        const planned_task *work = &turn->tasks[i];
        for (size_t j = 0; work->step && j < work->step->operand_count; j++) {
            const operand *use = &work->step->operands[j];
            const buffer *data = use->buffer;
            if (!data || (data->home != IN_WORKSPACE && data->home != IN_OUTPUT)) continue;
            const range rows = use->pitch ? operand_rows(use, work->rows) : (range){0, 1};
            const size_t base = data->offset + use->offset;
            const size_t end = base + (size_t)(rows.end - 1) * use->pitch + use->width;
            add_extent(&list, (extent){use, data->home == IN_OUTPUT ? data->port + 1 : 0,
                                       base + (size_t)rows.begin * use->pitch, end});
        }
    }
    return list;
}

static bool conflict(const stint_extents *first, const stint_extents *second) {
    for (const extent *a = first->extents; a < first->extents + first->count; a++)
        for (const extent *b = second->extents; b < second->extents + second->count; b++)
            if ((a->use->writes || b->use->writes) && a->port == b->port && a->begin < b->end &&
                b->begin < a->end)
                return true;
    return false;
}

/* `extents` has a row of `phase_count` for each lane. */
static void add_lane_waits(builder *build, schedule *code, int index, const stint_extents *extents,
                           size_t phase_count) {
    /* For each other lane: its stints in earlier phases, and those already waited for. */
    size_t earlier[MAX_THREADS] = {0}, awaited[MAX_THREADS] = {0};
    wait found[MAX_THREADS];
    const lane *mine = &code->lanes[index];
    for (size_t i = 0; i < mine->stint_count && build_ok(build); i++) {
        stint *turn = &mine->stints[i];
        for (int other = 0; other < code->lane_count; other++) {
            const lane *theirs = &code->lanes[other];
            if (other == index) continue;
            while (earlier[other] < theirs->stint_count &&
                   theirs->stints[earlier[other]].phase < turn->phase)
                earlier[other]++;
            size_t needed = earlier[other];
            while (needed > awaited[other] &&
                   theirs->stints[needed - 1].phase + LOOK_BACK >= turn->phase &&
                   !conflict(&extents[(size_t)index * phase_count + i],
                             &extents[(size_t)other * phase_count + needed - 1]))
                needed--;
            if (needed > awaited[other]) found[turn->wait_count++] = (wait){other, needed};
            awaited[other] = needed;
        }
        turn->waits = BUILD_NEW(build, wait, turn->wait_count);
        for (size_t j = 0; turn->waits && j < turn->wait_count; j++) turn->waits[j] = found[j];
    }
}

void add_waits(builder *build, schedule *code, size_t phase_count) {
    if (code->lane_count == 1) return;
    stint_extents *extents =
        BUILD_NEW(build, stint_extents, (size_t)code->lane_count * phase_count);
    for (int index = 0; extents && index < code->lane_count; index++)
        for (size_t i = 0; i < code->lanes[index].stint_count; i++)
            extents[(size_t)index * phase_count + i] =
                find_extents(build, &code->lanes[index].stints[i]);
    for (int index = 0; build_ok(build) && index < code->lane_count; index++)
        add_lane_waits(build, code, index, extents, phase_count);
}
