/* The part of the vocabulary that NEON and portable C share: four lanes, and no masked memory. */
#define VF32_LANES 4

typedef float vf32 __attribute__((vector_size(16)));
typedef int32_t vi32 __attribute__((vector_size(16)));

INLINE vf32 vf32_load_partial(const void *source, size_t count) {
    vf32 v = {0};
    if (count == VF32_LANES) memcpy(&v, source, sizeof v);
    else memcpy(&v, source, count * sizeof(float));
    return v;
}
INLINE void vf32_store_partial(void *target, vf32 v, size_t count) {
    if (count == VF32_LANES) memcpy(target, &v, sizeof v);
    else memcpy(target, &v, count * sizeof(float));
}

INLINE vf32 vf32_permute(vf32 v, vi32 index) {
    return (vf32){v[index[0]], v[index[1]], v[index[2]], v[index[3]]};
}
INLINE unsigned vi32_bits(vi32 mask) {
    const vi32 bits = mask & (vi32){1, 2, 4, 8};
    return (unsigned)(bits[0] | bits[1] | bits[2] | bits[3]);
}

INLINE vf32 vf32_zip_low(vf32 a, vf32 b) { return (vf32){a[0], b[0], a[1], b[1]}; }
INLINE vf32 vf32_zip_high(vf32 a, vf32 b) { return (vf32){a[2], b[2], a[3], b[3]}; }
