/* The part of the vocabulary that NEON and portable C share: four lanes, and no masked memory. */
#define VF32_LANES 4

typedef float vf32 __attribute__((vector_size(16)));
typedef int32_t vi32 __attribute__((vector_size(16)));

/* Only the last vector of a row is short, so these stay out of the kernels' loops. They call
 * nothing, so the compiler knows that a kernel's registers survive them. */
#define RARE static __attribute__((noinline, unused))
typedef float unaligned_float __attribute__((aligned(1), may_alias));
RARE vf32 load_few(const unaligned_float *source, size_t count) {
    return (vf32){count > 0 ? source[0] : 0, count > 1 ? source[1] : 0, count > 2 ? source[2] : 0};
}
RARE void store_few(unaligned_float *target, vf32 v, size_t count) {
    if (count > 0) target[0] = v[0];
    if (count > 1) target[1] = v[1];
    if (count > 2) target[2] = v[2];
}

INLINE vf32 vf32_load_partial(const void *source, size_t count) {
    if (count != VF32_LANES) return load_few(source, count);
    vf32 v;
    memcpy(&v, source, sizeof v);
    return v;
}
INLINE void vf32_store_partial(void *target, vf32 v, size_t count) {
    if (count == VF32_LANES) memcpy(target, &v, sizeof v);
    else store_few(target, v, count);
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

INLINE vf32 vf32_splat_two(const float *x) { return (vf32){x[0], x[1], x[0], x[1]}; }
INLINE vf32 vf32_splat_four(const float *x) { return (vf32){x[0], x[1], x[2], x[3]}; }
INLINE vf32 vf32_pair_sums(vf32 a, vf32 b) {
    return (vf32){a[0], a[2], b[0], b[2]} + (vf32){a[1], a[3], b[1], b[3]};
}
