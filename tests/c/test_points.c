/* Sampling and neighbour searches against plain loops, on every instruction set. */
#include "support.h"

#include "base/half.h"
#include "points/call.h"

#include <math.h>
#include <stdlib.h>

static const lanner_type types[] = {LANNER_FLOAT32, LANNER_FLOAT16, LANNER_BFLOAT16,
                                    LANNER_FLOAT64};

typedef enum { RANDOM, DUPLICATES, LATTICE, MAP, OUTLIERS, TINY, EQUAL, LAYOUT_COUNT } layout;

static double coordinate(layout kind, int axis, lanner_type type) {
    const bool half = type == LANNER_FLOAT16;
    switch (kind) {
    case DUPLICATES: return 0.37 * (double)random_between(0, 3);
    case LATTICE: return (double)random_between(-8, 8) * (axis < 2);
    case MAP: return half ? 900 * random_float() : 5.4e6 / (axis + 1) + 30.0 * random_float();
    case OUTLIERS: return random_float() * (random_between(0, 200) ? 1 : half ? 6e4 : 3e38);
    case TINY: return random_float() * (half ? 1e-3 : 1e-21);
    case EQUAL: return 1.5;
    default: return random_float();
    }
}

static lanner_tensor new_clouds(lanner_type type, int64_t batch, int64_t count) {
    lanner_tensor clouds = tensor_of(type, AXES(batch, count, 3));
    clouds.data = malloc(MAX(tensor_bytes(&clouds), 1));
    assert_non_null(clouds.data);
    return clouds;
}

static lanner_tensor random_cloud(lanner_type type, int64_t count, layout kind) {
    const lanner_tensor cloud = new_clouds(type, 1, count);
    for (size_t i = 0; i < (size_t)count * 3; i++)
        set_number(&cloud, i, coordinate(kind, (int)(i % 3), type));
    return cloud;
}

static float rounded(float x, bool half) { return half ? half_to_float(float_to_half(x)) : x; }

static float distance(const lanner_tensor *a, size_t i, const lanner_tensor *b, size_t j,
                      bool half) {
    double precise = 0;
    float sum = 0;
    for (size_t axis = 0; axis < 3; axis++) {
        const double from = number_at(a, 3 * i + axis), to = number_at(b, 3 * j + axis);
        const float step = rounded((float)from - (float)to, half);
        sum = rounded(sum + rounded(step * step, half), half);
        precise += (from - to) * (from - to);
    }
    return a->type == LANNER_FLOAT64 ? (float)precise : sum;
}

static int32_t *plain_sampling(const lanner_tensor *cloud, size_t length, size_t count,
                               int32_t start) {
    int32_t *picks = calloc(count, sizeof *picks);
    float *nearest = random_floats(length);
    for (size_t j = 0; j < length; j++) nearest[j] = INFINITY;
    picks[0] = start;
    for (size_t i = 1; i < count; i++)
        for (size_t j = 0; j < length; j++) {
            const float d =
                distance(cloud, j, cloud, (size_t)picks[i - 1], cloud->type == LANNER_FLOAT16);
            nearest[j] = MIN(nearest[j], d);
            if (nearest[j] > nearest[picks[i]]) picks[i] = (int32_t)j;
        }
    free(nearest);
    return picks;
}

/* Moves to the next supported instruction set, starting from -1. */
static bool next_isa(int *isa) {
    while (++*isa < ISA_COUNT && !isa_supported(*isa)) {}
    if (*isa < ISA_COUNT) setenv("LANNER_ISA", isa_name(*isa), 1);
    else unsetenv("LANNER_ISA");
    return *isa < ISA_COUNT;
}

/* Each cloud of the batch has the same expected indices. Frees the result. */
static void expect_indices_of(const lanner_tensor *clouds, int kind, const int32_t *expected,
                              lanner_tensor *found) {
    const size_t count = lanner_tensor_count(found), each = count / (size_t)found->shape[0];
    for (size_t i = 0; i < count; i++)
        if (index_at(found, i) != expected[i % each])
            fail_test("%s, %s, layout %d, %d points: index %zu is %d, not %d", getenv("LANNER_ISA"),
                      lanner_type_name(clouds->type), kind, (int)clouds->shape[1], i,
                      (int)index_at(found, i), expected[i % each]);
    lanner_tensor_free(found);
}

static void check_sampling(const lanner_tensor *clouds, int kind, int64_t count,
                           const int32_t *expected, int64_t length) {
    const lanner_tensor starts = {.type = LANNER_INT32, .data = (void *)expected};
    const lanner_tensor lengths = {.type = LANNER_INT64, .data = &length};
    for (int isa = -1; next_isa(&isa);) {
        lanner_tensor found;
        lanner_error error;
        expect_ok(
            lanner_furthest_point_sampling(clouds, count, &starts, &lengths, 2, &found, &error),
            &error);
        expect_indices_of(clouds, kind, expected, &found);
    }
}

/* DrivingSDK's test clouds, with the sum of each row of picks for the first three types. */
static void test_sampling_lines(void **state) {
    (void)state;
    static const struct {
        int64_t points, count, slope, sums[3];
    } lines[] = {{717, 580, 0, {173130, 173651, 113452}},
                 {579, 123, 1, {33945, 34566, 33857}},
                 {3901, 671, 0, {1155695, 1086772, 707402}},
                 {3901, 671, 1, {1155695, 1157637, 1371578}}};
    for (size_t i = 0; i < COUNT_OF(lines) * 3; i++) {
        const int64_t points = lines[i / 3].points, count = lines[i / 3].count;
        lanner_tensor clouds = new_clouds(types[i % 3], 3, points);
        for (int64_t j = 0; j < 3 * points * 3; j++) {
            const int64_t along = j / 3 % points + (int64_t[]){0, 1, 3}[j % 3];
            set_number(&clouds, (size_t)j, (double)(along * (j % 3 ? lines[i / 3].slope : 1)));
        }
        int32_t *expected = plain_sampling(&clouds, (size_t)points, (size_t)count, 0);
        int64_t sum = 0;
        for (int64_t j = 0; j < count; j++) sum += expected[j];
        assert_int_equal(sum, lines[i / 3].sums[i % 3]);
        check_sampling(&clouds, -1, count, expected, points);
        free(expected);
        lanner_tensor_free(&clouds);
    }
}

static void sample_random_cloud(lanner_type type, layout kind, int64_t points, int64_t count) {
    lanner_tensor cloud = random_cloud(type, points, kind);
    const int64_t length = points - random_between(0, points / 50);
    int32_t *expected = plain_sampling(&cloud, (size_t)length, (size_t)count,
                                       (int32_t)random_between(0, length - 1));
    check_sampling(&cloud, kind, count, expected, length);
    free(expected);
    lanner_tensor_free(&cloud);
}

static void test_sampling_random_clouds(void **state) {
    (void)state;
    static const int64_t sizes[][2] = {{1, 3}, {17, 20}, {65, 64}, {900, 120}, {4300, 70}};
    for (size_t type = 0; type < COUNT_OF(types); type++)
        for (layout kind = 0; kind < LAYOUT_COUNT; kind++)
            for (size_t i = 0; i < COUNT_OF(sizes); i++)
                sample_random_cloud(types[type], kind, sizes[i][0], sizes[i][1]);
    sample_random_cloud(LANNER_FLOAT32, OUTLIERS, 270000, 70); /* three levels of branches */
}

/* Fills expected[0], expected[stride]... by selecting the next nearest point each time. */
static void plain_knn(const float *distances, size_t points, size_t count, int32_t *expected,
                      size_t stride) {
    bool *taken = calloc(points + 1, sizeof *taken);
    for (size_t i = 0; i < MIN(count, points); i++) {
        size_t best = points;
        for (size_t j = 0; j < points; j++)
            if (!taken[j] && (best == points || distances[j] < distances[best])) best = j;
        taken[best] = true;
        expected[i * stride] = (int32_t)best;
    }
    free(taken);
}

static void plain_ball(const float *distances, size_t points, size_t count, const float *radii,
                       int32_t *expected) {
    size_t hits = 0;
    for (size_t j = 0; j < points && hits < count; j++)
        if (distances[j] == 0 ||
            (distances[j] >= radii[0] * radii[0] && distances[j] < radii[1] * radii[1]))
            expected[hits++] = (int32_t)j;
    for (; hits < count; hits++) expected[hits] = expected[0];
}

static void search_random_cloud(lanner_type type, layout kind, size_t points, size_t count) {
    enum { CENTERS = 9 };
    lanner_tensor cloud = random_cloud(type, (int64_t)points, kind);
    lanner_tensor centers = random_cloud(type, CENTERS, kind), found;
    const float reach = (float)fmin(fabs(coordinate(kind, 0, type)), 20) + 0x1p-80f;
    const float radii[] = {random_between(0, 1) ? reach / 2 : 0, reach};
    int32_t *nearest = calloc(CENTERS * count, 4), *inside = calloc(CENTERS * count, 4);
    float *distances = random_floats(points);
    for (size_t i = 0; i < CENTERS; i++) {
        for (size_t j = 0; j < points; j++) distances[j] = distance(&cloud, j, &centers, i, false);
        plain_knn(distances, points, count, nearest + i, CENTERS);
        plain_ball(distances, points, count, radii, inside + i * count);
    }
    for (int isa = -1; next_isa(&isa);) {
        lanner_error error;
        expect_ok(lanner_knn(&cloud, &centers, (int64_t)count, 1, &found, &error), &error);
        expect_indices_of(&cloud, kind, nearest, &found);
        expect_ok(lanner_ball_query(&cloud, &centers, radii[0], radii[1], (int64_t)count, 1, &found,
                                    &error),
                  &error);
        expect_indices_of(&cloud, kind, inside, &found);
    }
    void *blocks[] = {cloud.data, centers.data, nearest, inside, distances};
    for (size_t i = 0; i < COUNT_OF(blocks); i++) free(blocks[i]);
}

static void test_searches(void **state) {
    (void)state;
    static const size_t sizes[][2] = {{0, 2},    {1, 1},     {5, 8},    {64, 3},   {65, 64},
                                      {300, 17}, {700, 150}, {4200, 1}, {4200, 16}};
    for (size_t type = 0; type < COUNT_OF(types); type++)
        for (layout kind = 0; kind < LAYOUT_COUNT; kind++)
            for (size_t i = 0; i < COUNT_OF(sizes); i++)
                search_random_cloud(types[type], kind, sizes[i][0], sizes[i][1]);
    search_random_cloud(LANNER_FLOAT32, LATTICE, 270000, 4);
}

static void test_denormals_count_in_any_mode(void **state) {
    (void)state;
    const lanner_tensor cloud = {NULL, LANNER_FLOAT32, 3, {1, 2, 3}, (float[6]){[3] = 1e-20f}};
    lanner_tensor found;
    const uint64_t mode = flush_denormals(), flushing = flush_denormals();
    assert_int_equal(lanner_furthest_point_sampling(&cloud, 2, NULL, NULL, 1, &found, NULL), 0);
    assert_int_equal(flush_denormals(), flushing);
    restore_float_mode(mode);
    expect_indices_of(&cloud, TINY, (int32_t[]){0, 1}, &found);
}

static void test_a_failed_call_returns_nothing(void **state) {
    (void)state;
    const lanner_tensor cloud = {NULL, LANNER_FLOAT32, 3, {1, 2, 3}, (float[6]){[4] = NAN}};
    lanner_tensor distances, indices;
    lanner_error error;
    assert_int_equal(lanner_three_nn(&cloud, &cloud, 1, &distances, &indices, &error),
                     LANNER_INVALID_ARGUMENT);
    assert_string_equal(error.message,
                        "ThreeNN: expected finite coordinates, found nan at sources[0, 1]");
    assert_true(!distances.data && !indices.data);
    assert_int_equal(lanner_knn(&cloud, NULL, 1, 1, &indices, NULL), LANNER_INVALID_ARGUMENT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_sampling_lines),
        cmocka_unit_test(test_sampling_random_clouds),
        cmocka_unit_test(test_searches),
        cmocka_unit_test(test_denormals_count_in_any_mode),
        cmocka_unit_test(test_a_failed_call_returns_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
