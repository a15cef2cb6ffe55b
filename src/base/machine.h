/* What this machine offers: instruction sets, cores, caches and a clock. */
#ifndef LANNER_BASE_MACHINE_H
#define LANNER_BASE_MACHINE_H

#include "base/status.h"

/* On each architecture, a later set is a better one. */
typedef enum { ISA_PORTABLE, ISA_NEON, ISA_AVX2, ISA_AVX512, ISA_COUNT } instruction_set;

const char *isa_name(instruction_set isa);
bool isa_supported(instruction_set isa);
/* The best supported set, capped by LANNER_ISA. */
lanner_status choose_isa(instruction_set *isa, lanner_error *error);

/* A file under a kernels/ folder is compiled once for each set, and KERNEL(name) adds the set's
 * suffix to a name that it defines. These declare all of a name's variants, and list their
 * addresses as the initialiser of an array indexed by instruction_set. */
#if defined(__x86_64__)
#define DECLARE_VARIANTS(type, name) extern type name##_portable, name##_avx2, name##_avx512
#define VARIANTS(name)                                                                             \
    { [ISA_PORTABLE] = &name##_portable, [ISA_AVX2] = &name##_avx2, [ISA_AVX512] = &name##_avx512 }
#define DECLARE_DOT_VARIANTS(type, name)                                                           \
    DECLARE_VARIANTS(type, name), name##_dot_avx2, name##_dot_avx512
#define DOT_VARIANTS(name)                                                                         \
    { [ISA_AVX2] = &name##_dot_avx2, [ISA_AVX512] = &name##_dot_avx512 }
#elif defined(__aarch64__)
#define DECLARE_VARIANTS(type, name) extern type name##_portable, name##_neon
#define VARIANTS(name)                                                                             \
    { [ISA_PORTABLE] = &name##_portable, [ISA_NEON] = &name##_neon }
#define DECLARE_DOT_VARIANTS(type, name) DECLARE_VARIANTS(type, name), name##_dot_neon
#define DOT_VARIANTS(name)                                                                         \
    { [ISA_NEON] = &name##_dot_neon }
#else
#define DECLARE_VARIANTS(type, name) extern type name##_portable
#define VARIANTS(name)                                                                             \
    { [ISA_PORTABLE] = &name##_portable }
#define DECLARE_DOT_VARIANTS DECLARE_VARIANTS
#define DOT_VARIANTS VARIANTS
#endif

/* The variant of a kernel for an instruction set. */
#define PICK(name, isa) ((__typeof__(&name##_portable)[ISA_COUNT])VARIANTS(name))[isa]

/* Whether the set's dot products of bytes, and of bfloat16, may be used. A kernels/dot_*.c file is
 * compiled once more for them. LANNER_ISA withholds them as avx2, avx512bw and asimd. */
bool has_byte_dot(instruction_set isa);
bool has_bfloat_dot(instruction_set isa);

/* Checks a caller's thread count, and makes 0 the available cores. */
lanner_status choose_threads(int asked, int *threads, lanner_error *error);

/* Whether the cores add vectors in units of their own, at the rate at which they multiply-add. */
bool has_spare_adders(void);

/* Bytes in one core's first-level data cache, and in its second-level cache. */
size_t first_cache_bytes(void);
size_t core_cache_bytes(void);

/* Seconds on a steady clock. */
double clock_seconds(void);

/* Makes this thread treat denormal floats as zero, and returns the mode to restore. */
uint64_t flush_denormals(void);
/* The same for exact IEEE arithmetic, with denormals. */
uint64_t keep_denormals(void);
void restore_float_mode(uint64_t mode);

/* One turn of a spin-wait. */
static inline void spin_pause(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

#endif
