/* Sorts boxes by score, and does non-maximum suppression. */
#include "ops/boxes.h"

#include "base/sizes.h"

#include <stdlib.h>

#define DEEPEST_PARTITION 64
#define BLOCK 16

static int compare_scores(const void *a, const void *b) {
    const float first = ((const scored_box *)a)->score, second = ((const scored_box *)b)->score;
    return (first < second) - (first > second);
}

/* Hoare's quicksort about the middle element. Saturated scores tie often, and ties decide which
 * boxes survive, so another sort would give other boxes than ncnn. */
static void sort_boxes(scored_box *boxes, ptrdiff_t count, ptrdiff_t wanted, int depth) {
    if (count < 2 || wanted <= 0) return;
    if (depth == DEEPEST_PARTITION) {
        qsort(boxes, (size_t)count, sizeof *boxes, compare_scores);
        return;
    }
    const float pivot = boxes[(count - 1) / 2].score;
    ptrdiff_t low = 0, high = count - 1;
    while (low <= high) {
        while (boxes[low].score > pivot) low++;
        while (boxes[high].score < pivot) high--;
        if (low > high) break;
        const scored_box moved = boxes[low];
        boxes[low++] = boxes[high];
        boxes[high--] = moved;
    }
    sort_boxes(boxes, high + 1, wanted, depth + 1);
    sort_boxes(boxes + low, count - low, wanted - low, depth + 1);
}

size_t rank_boxes(scored_box *boxes, size_t count, size_t most) {
    sort_boxes(boxes, (ptrdiff_t)count, (ptrdiff_t)MIN(count, most), 0);
    return MIN(count, most);
}

/* Kept boxes, laid out so that the compiler tests a vector of them at once. */
typedef struct {
    float left[BLOCK], top[BLOCK], right[BLOCK], bottom[BLOCK], area[BLOCK];
} box_block;

size_t suppression_scratch_bytes(size_t count) { return (count / BLOCK + 1) * sizeof(box_block); }

static bool overlaps(const box_block *kept, scored_box box, float area, float threshold) {
    int found = 0;
    for (size_t i = 0; i < BLOCK; i++) {
        const float width = MIN(box.right, kept->right[i]) - MAX(box.left, kept->left[i]);
        const float height = MIN(box.bottom, kept->bottom[i]) - MAX(box.top, kept->top[i]);
        const float shared = width * height;
        found |=
            (width > 0) & (height > 0) & (shared > threshold * (area + kept->area[i] - shared));
    }
    return found;
}

bool keep_box(scored_box box, size_t kept, float threshold, void *scratch) {
    const float area = (box.right - box.left) * (box.bottom - box.top);
    box_block *blocks = scratch, *last = &blocks[kept / BLOCK];
    const size_t slot = kept % BLOCK;
    if (!slot) *last = (box_block){0}; /* a box of no width overlaps nothing */
    for (const box_block *block = blocks; block < last + (slot > 0); block++)
        if (overlaps(block, box, area, threshold)) return false;
    last->left[slot] = box.left;
    last->top[slot] = box.top;
    last->right[slot] = box.right;
    last->bottom[slot] = box.bottom;
    last->area[slot] = area;
    return true;
}

size_t suppress_overlaps(scored_box *boxes, size_t count, size_t most, float threshold,
                         void *scratch) {
    size_t kept = 0;
    for (size_t i = 0; i < count && kept < most; i++)
        if (keep_box(boxes[i], kept, threshold, scratch)) boxes[kept++] = boxes[i];
    return kept;
}
