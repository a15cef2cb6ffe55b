/* Asks the CPU and the operating system what they offer. */
#include "base/machine.h"

#include "base/cores.h"
#include "base/limits.h"
#include "base/sizes.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

const char *isa_name(instruction_set isa) {
    static const char *const names[] = {"portable", "neon", "avx2", "avx512"};
    return names[isa];
}

bool isa_supported(instruction_set isa) {
    switch (isa) {
    case ISA_PORTABLE: return true;
#if defined(__x86_64__)
    case ISA_AVX2: return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    case ISA_AVX512:
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#elif defined(__aarch64__)
    case ISA_NEON: return true;
#endif
    default: return false;
    }
}

static const struct isa_cap {
    const char *name;
    instruction_set isa;
    bool allows_dot;
} caps[] = {{"portable", ISA_PORTABLE},  {"asimd", ISA_NEON},         {"neon", ISA_NEON, true},
            {"avx2", ISA_AVX2},          {"avxvnni", ISA_AVX2, true}, {"avx512bw", ISA_AVX512},
            {"avx512", ISA_AVX512, true}};

/* NULL if LANNER_ISA names none. */
static const struct isa_cap *find_cap(void) {
    const char *name = getenv("LANNER_ISA");
    if (!name || !*name) return &caps[COUNT_OF(caps) - 1];
    for (size_t i = 0; i < COUNT_OF(caps); i++)
        if (strcmp(name, caps[i].name) == 0) return &caps[i];
    return NULL;
}

bool has_byte_dot(instruction_set isa) {
    const struct isa_cap *cap = find_cap();
    if (!cap || (cap->isa == isa && !cap->allows_dot)) return false;
#if defined(__x86_64__)
    enum { AVX_VNNI = 1 << 4 };
    unsigned features = 0, unused;
    if (isa == ISA_AVX512) return __builtin_cpu_supports("avx512vnni");
    return isa == ISA_AVX2 && __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) &&
           (features & AVX_VNNI);
#elif defined(HWCAP_ASIMDDP)
    return isa == ISA_NEON && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP);
#else
    return false;
#endif
}

bool has_bfloat_dot(instruction_set isa) {
#if defined(__x86_64__)
    /* Intel's cores multiply pairs of bfloat16 no faster than they do two floats. */
    return isa == ISA_AVX512 && has_byte_dot(isa) && __builtin_cpu_supports("avx512bf16") &&
           __builtin_cpu_is("amd");
#else
    (void)isa;
    return false;
#endif
}

lanner_status choose_isa(instruction_set *isa, lanner_error *error) {
    const struct isa_cap *cap = find_cap();
    if (!cap)
        return fail(error, LANNER_INVALID_ARGUMENT,
                    "LANNER_ISA: expected portable, avx2, avx512 or neon, found \"%s\"",
                    getenv("LANNER_ISA"));
    int level = (int)cap->isa;
    while (!isa_supported(level)) level--;
    *isa = level;
    return LANNER_OK;
}

lanner_status choose_threads(int asked, int *threads, lanner_error *error) {
    if (asked < 0 || asked > MAX_THREADS)
        return fail(error, LANNER_INVALID_ARGUMENT, "expected 1 to %d threads, found %d",
                    MAX_THREADS, asked);
    *threads = asked ? asked : available_cores();
    return LANNER_OK;
}

bool has_spare_adders(void) {
#if defined(__x86_64__)
    /* AMD's family 26 is Zen 5. Earlier ones have the adders but too few registers, or half-width
     * units. */
    unsigned version, unused;
    return __builtin_cpu_is("amd") && __get_cpuid(1, &version, &unused, &unused, &unused) &&
           (version >> 8 & 0xf) + (version >> 20 & 0xff) >= 26;
#else
    return false;
#endif
}

size_t first_cache_bytes(void) {
    long bytes = 0;
#ifdef _SC_LEVEL1_DCACHE_SIZE
    bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE);
#endif
    return (size_t)MAX(bytes, 32 << 10);
}

size_t core_cache_bytes(void) {
    long bytes = 0;
#ifdef _SC_LEVEL2_CACHE_SIZE
    bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
    /* Most Arm systems do not say; half a megabyte is usual there. */
    return bytes > 0 ? (size_t)clamp(bytes, 256 << 10, 2 << 20) : 512 << 10;
}

double clock_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

uint64_t flush_denormals(void) {
    uint64_t mode = 0;
#if defined(__x86_64__)
    mode = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(0x9fc0); /* flush results and operands, round to nearest, no traps */
#elif defined(__aarch64__)
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    restore_float_mode(1u << 24);
#endif
    return mode;
}

uint64_t keep_denormals(void) {
    const uint64_t mode = flush_denormals();
#if defined(__x86_64__)
    restore_float_mode(0x1f80);
#else
    restore_float_mode(0);
#endif
    return mode;
}

void restore_float_mode(uint64_t mode) {
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr((unsigned)mode);
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
#else
    (void)mode;
#endif
}
