/* What the kernels share. Arrays are C-contiguous; kernels.py declares them to Python. */

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* One build serves every x86 processor: the loader picks the widest clone that it can run.
 * Clang 14 exports no symbol under a cloned function's own name, so Clang builds just one. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define KERNEL __attribute__((target_clones("avx512f", "fma", "default")))
#else
#define KERNEL
#endif

#define INLINE static inline __attribute__((always_inline))
#define ALIGNED __attribute__((aligned(64)))
#define SIMD _Pragma("omp simd")

/* Without this, GCC merges two calls of a vector loop into one scalar loop, at a fifth of the speed. */
#define KEEP_APART __asm__ volatile("" ::: "memory")

enum { LANES = 16 };

/* Loops over a fixed number of lanes compile to whole registers, whatever their width. */
#define EACH_LANE(l) SIMD for (int l = 0; l < LANES; l++)
typedef float Lanes[LANES];

INLINE float larger(float a, float b) { return a > b ? a : b; }

INLINE float dot(const float *a, const float *b, long n) {
    float sum = 0;
    for (long i = 0; i < n; i++) sum += a[i] * b[i];
    return sum;
}

/* Four rows against one vector, which is then loaded once instead of four times. */
INLINE void dot4(const float *const rows[4], const float *x, long n, float out[4]) {
    const float *a = rows[0], *b = rows[1], *c = rows[2], *d = rows[3];
    float p = 0, q = 0, r = 0, s = 0;
    for (long i = 0; i < n; i++) {
        p += a[i] * x[i];
        q += b[i] * x[i];
        r += c[i] * x[i];
        s += d[i] * x[i];
    }
    out[0] = p, out[1] = q, out[2] = r, out[3] = s;
}

INLINE void add_scaled(float *restrict sum, float scale, const float *restrict row, long n) {
    SIMD for (long i = 0; i < n; i++) sum[i] += scale * row[i];
    KEEP_APART;
}

INLINE void add_scaled4(float *restrict sum, const float scale[4], const float *const rows[4], long n) {
    const float *a = rows[0], *b = rows[1], *c = rows[2], *d = rows[3];
    float p = scale[0], q = scale[1], r = scale[2], s = scale[3];
    SIMD for (long i = 0; i < n; i++) sum[i] += p * a[i] + q * b[i] + r * c[i] + s * d[i];
    KEEP_APART;
}
