#version 450
/* Furthest point sampling: a workgroup makes some of one cloud's picks. The state holds every
 * cloud's picks and then every point's distance, so that another dispatch can go on. */
layout(local_size_x_id = 0) in;
layout(constant_id = 0) const int THREADS = 16;
const int TEAM = 16, TEAMS = THREADS / TEAM;

/* Item `i` of a list is word offset + i * step. A negative step marks an absent list. */
struct integers { int offset, step; };
layout(push_constant) uniform parameters {
    int offset, item_stride, point_stride, axis_stride;
    integers starts, lengths;
    int first_item, items, points, picks, first_pick, end_pick;
} p;

layout(binding = 0) buffer state_block { int state[]; };
layout(binding = 1) readonly buffer coordinates_block { float coordinates[]; };
layout(binding = 2) readonly buffer starts_block { int starts[]; };
layout(binding = 3) readonly buffer lengths_block { int lengths[]; };

/* A candidate is a distance and an index. No distance is negative, so their bits order them. */
shared ivec2 of_thread[THREADS], of_team[TEAMS];

ivec2 further(ivec2 a, ivec2 b) { return b.x > a.x || (b.x == a.x && b.y < a.y) ? b : a; }

vec3 point_at(int item, int index) {
    const int at = p.offset + item * p.item_stride + index * p.point_stride;
    return vec3(coordinates[at], coordinates[at + p.axis_stride],
                coordinates[at + 2 * p.axis_stride]);
}

int furthest_of_all(int thread, ivec2 best) {
    of_thread[thread] = best;
    barrier();
    if (thread < TEAMS) {
        for (int i = 1; i < TEAM; i++) best = further(best, of_thread[thread + i * TEAMS]);
        of_team[thread] = best;
    }
    barrier();
    best = of_team[0];
    for (int i = 1; i < TEAMS; i++) best = further(best, of_team[i]);
    return best.y;
}

void main() {
    const int item = p.first_item + int(gl_WorkGroupID.x), thread = int(gl_LocalInvocationID.x);
    const int picks = item * p.picks, distances = p.items * p.picks + item * p.points;
    const int count =
        p.lengths.step < 0 ? p.points : lengths[p.lengths.offset + item * p.lengths.step];
    int last = 0;
    if (p.first_pick > 0) last = state[picks + p.first_pick - 1];
    else if (p.starts.step >= 0) last = starts[p.starts.offset + item * p.starts.step];
    if (p.first_pick == 0 && thread == 0) state[picks] = last;

    for (int pick = max(p.first_pick, 1); pick < p.end_pick; pick++) {
        const vec3 origin = point_at(item, last);
        ivec2 best = ivec2(-1, 0);
        for (int i = thread; i < count; i += THREADS) {
            /* The CPU rounds after each operation, in this order. */
            precise vec3 apart = point_at(item, i) - origin;
            precise float square = (apart.x * apart.x + apart.y * apart.y) + apart.z * apart.z;
            int nearest = floatBitsToInt(square);
            if (pick > 1) nearest = min(nearest, state[distances + i]);
            state[distances + i] = nearest;
            if (nearest > best.x) best = ivec2(nearest, i);
        }
        last = furthest_of_all(thread, best);
        if (thread == 0) state[picks + pick] = last;
    }
}
