/* Gives each buffer its offset in the workspace. Memory is used again after a buffer's last reader.
 */
#include "cpu/schedule/phase.h"

#include <string.h>

#define PAGE_BYTES 4096
/* The most that is spent on keeping each line with one core. */
#define SPARE_BYTES ((size_t)24 << 20)

typedef struct {
    size_t offset, bytes;
    size_t last_step; /* until which it is taken */
} claim;

/* The claims in force, in order of offset. */
typedef struct {
    claim *claims;
    size_t count, peak;
    bool keeps_shape; /* a claim's room goes only to another of the same size */
} region;

static size_t take_same_room(region *memory, claim wanted, size_t first_step) {
    claim *best = NULL;
    for (claim *old = memory->claims; old < memory->claims + memory->count; old++)
        if (old->bytes == wanted.bytes && old->last_step < first_step &&
            (!best || old->last_step > best->last_step))
            best = old;
    if (!best) {
        best = &memory->claims[memory->count++];
        best->offset = memory->peak;
        memory->peak = size_sum(memory->peak, wanted.bytes);
    }
    *best = (claim){best->offset, wanted.bytes, wanted.last_step};
    return best->offset;
}

/* Takes the first gap that fits and has been free since before `first_step`. */
static size_t take_room(region *memory, size_t bytes, size_t first_step, size_t last_step) {
    bytes = size_sum(bytes, CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    if (memory->keeps_shape)
        return take_same_room(memory, (claim){0, bytes, last_step}, first_step);
    size_t kept = 0;
    for (size_t i = 0; i < memory->count; i++)
        if (memory->claims[i].last_step >= first_step) memory->claims[kept++] = memory->claims[i];

    size_t offset = 0, place = 0;
    for (; place < kept && memory->claims[place].offset - offset < bytes; place++)
        offset = size_sum(memory->claims[place].offset, memory->claims[place].bytes);
    memmove(memory->claims + place + 1, memory->claims + place, (kept - place) * sizeof(claim));
    memory->claims[place] = (claim){offset, bytes, last_step};
    memory->count = kept + 1;
    memory->peak = MAX(memory->peak, size_sum(offset, bytes));
    return offset;
}

static size_t count_uses(const phase *group, const buffer *data) {
    size_t uses = 0;
    for (size_t i = 0; i < group->count; i++)
        for (size_t j = 0; j < group->steps[i]->operand_count; j++)
            uses += group->steps[i]->operands[j].buffer == data;
    return uses;
}

/* Lets a step's new output take over the room of an operand that nothing else needs any more. */
static bool take_over(const phase *group, size_t index, const operand *output, region *memory) {
    const step *self = group->steps[index];
    buffer *heir = output->buffer;
    for (const operand *use = self->operands; use < self->operands + self->operand_count; use++) {
        const buffer *data = use->buffer;
        if (!use->may_be_overwritten || data->home != IN_WORKSPACE ||
            data->last_step != group->first + index || data->bytes != heir->bytes ||
            use->offset != output->offset || use->pitch != output->pitch ||
            count_uses(group, data) > 1)
            continue;
        heir->offset = data->offset;
        for (claim *old = memory->claims; old < memory->claims + memory->count; old++)
            if (old->offset == data->offset && old->bytes)
                old->last_step = MAX(old->last_step, heir->last_step);
        return true;
    }
    return false;
}

/* Places the buffers of one home that the phase is first to use. With `whole_phase`, those that
 * must last from its beginning to its end; without, the others. */
static void place_new(const phase *group, buffer_home home, bool whole_phase, region *memory) {
    const size_t last = group->first + group->count - 1;
    for (size_t i = 0; i < group->count; i++) {
        for (size_t j = 0; j < group->steps[i]->operand_count; j++) {
            buffer *data = group->steps[i]->operands[j].buffer;
            if (!data || data->home != home || data->first_step != group->first + i) continue;
            if ((home == IN_WORKSPACE || data->carries_rows) != whole_phase) continue;
            if (home == IN_WORKSPACE && take_over(group, i, &group->steps[i]->operands[j], memory))
                continue;
            data->offset =
                whole_phase
                    ? take_room(memory, data->bytes, group->first, MAX(data->last_step, last))
                    : take_room(memory, data->bytes, data->first_step, data->last_step);
        }
    }
}

/* Lanes lie whole pages apart, so that no prefetcher strays into another's memory. */
static size_t whole_pages(size_t bytes) {
    return size_sum(bytes, PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
}

static size_t place_all(const phase *phases, size_t count, region memory, size_t most_bytes) {
    for (size_t i = 0; i < count && memory.peak <= most_bytes; i++)
        place_new(&phases[i], IN_WORKSPACE, true, &memory);
    return memory.peak;
}

/* A cache line that another core last used is slow to write. Buffers of one size are divided among
 * the lanes alike, so if room goes only to its like, every line stays with one core. */
static size_t place_shared(const phase *phases, size_t count, int lanes, claim *claims) {
    const size_t tight = place_all(phases, count, (region){claims}, SIZE_MAX);
    if (lanes == 1) return tight;
    const size_t allowed = size_sum(tight, SPARE_BYTES);
    const size_t roomy = place_all(phases, count, (region){claims, .keeps_shape = true}, allowed);
    return roomy <= allowed ? roomy : place_all(phases, count, (region){claims}, SIZE_MAX);
}

void place_buffers(builder *build, const phase *phases, size_t count, schedule *code) {
    size_t uses = 1;
    for (size_t i = 0; i < code->base.step_count; i++) uses += code->steps[i]->operand_count;
    claim *claims = BUILD_NEW(build, claim, uses);
    region own = {claims};
    if (!build_ok(build)) return;
    for (const phase *group = phases; group < phases + count; group++) {
        size_t scratch = 0;
        for (size_t i = 0; i < group->count; i++)
            scratch = MAX(scratch, group->steps[i]->scratch_bytes);
        take_room(&own, scratch, group->first, group->first + group->count - 1);

        place_new(group, IN_LANE, true, &own);
        place_new(group, IN_LANE, false, &own);
    }
    code->shared_bytes = whole_pages(place_shared(phases, count, code->lane_count, claims));
    code->lane_bytes = whole_pages(own.peak);
    code->base.workspace_bytes =
        size_sum(code->shared_bytes, size_product(code->lane_bytes, (size_t)code->lane_count));
}
