/* Which vector instructions this machine runs. library.py asks the baseline build, which runs anywhere. */

#include "simd.h"

enum { BASELINE, AVX2, AVX512 };

#ifdef __x86_64__
#include <cpuid.h>

INLINE int has(unsigned flags, unsigned wanted) { return (flags & wanted) == wanted; }

/* AVX2 and AVX512 stand for the levels x86-64-v3 and v4 with VNNI, all of which the compiler may use. */
KERNEL int32_t vector_level(void) {
    unsigned basic = 0, structured = 0, more = 0, extended = 0, saved, a, b, c, d;
    __get_cpuid(1, &a, &b, &basic, &d);
    __get_cpuid_count(7, 0, &a, &structured, &more, &d);
    __get_cpuid(0x80000001, &a, &b, &extended, &d);
    if (!has(basic, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C | bit_MOVBE | bit_POPCNT | bit_SSE4_2) ||
        !has(structured, bit_AVX2 | bit_BMI | bit_BMI2) || !has(extended, bit_LZCNT))
        return BASELINE;

    /* A register is of use only if the system saves it when it switches threads. */
    enum { YMM = 0x06, ZMM = 0xE6 };
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (!has(saved, YMM)) return BASELINE;
    unsigned avx512 = bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL;
    return has(saved, ZMM) && has(structured, avx512) && has(more, bit_AVX512VNNI) ? AVX512 : AVX2;
}
#else
KERNEL int32_t vector_level(void) { return BASELINE; }
#endif
