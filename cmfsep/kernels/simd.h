/* What the kernels share. Arrays are C-contiguous; the modules beside this file declare them to Python. */

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Marks a function that Python calls. Every C file here is compiled once for each instruction set. */
#ifdef _WIN32
#define KERNEL __declspec(dllexport)
#else
#define KERNEL __attribute__((visibility("default")))
#endif

#define INLINE static inline __attribute__((always_inline))
#define ALIGNED __attribute__((aligned(64)))
#define SIMD _Pragma("omp simd")

typedef int64_t Count; /* `long` has 32 bits on Windows */

/* What every kernel returns. */
typedef int32_t Status;
enum { DONE, NO_MEMORY };

enum { LANES = 16 };

/* Loops over a fixed number of lanes compile to whole registers, whatever their width. */
#define EACH_LANE(l) SIMD for (int l = 0; l < LANES; l++)
typedef float Lanes[LANES];

/* One register, for the innermost loops, where the compiler's own choice can take twice as long. */
#if defined(__AVX512F__)
enum { WIDTH = 16 };
#elif defined(__AVX2__)
enum { WIDTH = 8 };
#else
enum { WIDTH = 4 };
#endif
typedef float Vector __attribute__((vector_size(WIDTH * sizeof(float)), aligned(sizeof(float)), may_alias));
#define VECTOR(first) (*(Vector *)&(first)) /* the WIDTH floats from this one on */
#define EACH_VECTOR(l) for (int l = 0; l < LANES; l += WIDTH)

/* The first cache line of memory that was allocated with one Lanes to spare. Windows has no aligned_alloc. */
INLINE void *aligned(void *memory) { return (char *)memory + -(uintptr_t)memory % sizeof(Lanes); }

INLINE void fill(Lanes lanes, float value) { EACH_VECTOR(l) VECTOR(lanes[l]) = value + (Vector){0}; }

INLINE Count at_most(Count a, Count b) { return a < b ? a : b; }
INLINE float larger(float a, float b) { return a > b ? a : b; }

/* For a row that is wanted soon, and that is too far from the last for the processor to foresee. */
INLINE void prefetch(const float *row, Count n) {
    for (Count i = 0; i < n; i += LANES) __builtin_prefetch(row + i, 0, 2);
}

INLINE float dot(const float *a, const float *b, Count n) {
    float sum = 0;
    for (Count i = 0; i < n; i++) sum += a[i] * b[i];
    return sum;
}

/* Four rows against one vector, which is then loaded once instead of four times. */
INLINE void dot4(const float *const rows[4], const float *x, Count n, float out[4]) {
    const float *a = rows[0], *b = rows[1], *c = rows[2], *d = rows[3];
    float p = 0, q = 0, r = 0, s = 0;
    for (Count i = 0; i < n; i++) {
        p += a[i] * x[i];
        q += b[i] * x[i];
        r += c[i] * x[i];
        s += d[i] * x[i];
    }
    out[0] = p, out[1] = q, out[2] = r, out[3] = s;
}

INLINE void add_scaled(float *restrict sum, float scale, const float *restrict row, Count n) {
    SIMD for (Count i = 0; i < n; i++) sum[i] += scale * row[i];
}

INLINE void add_scaled4(float *restrict sum, const float scale[4], const float *const rows[4], Count n) {
    const float *a = rows[0], *b = rows[1], *c = rows[2], *d = rows[3];
    float p = scale[0], q = scale[1], r = scale[2], s = scale[3];
    SIMD for (Count i = 0; i < n; i++) sum[i] += p * a[i] + q * b[i] + r * c[i] + s * d[i];
}
