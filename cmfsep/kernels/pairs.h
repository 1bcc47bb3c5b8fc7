/* Complex arithmetic on a register's worth of neighbouring bins or frames. */

#include "simd.h"

typedef struct {
    Vector re, im;
} Pair;

#define EACH(i, n) _Pragma("clang loop unroll(full)") for (int i = 0; i < (n); i++)

INLINE Vector splat(float value) { return value + (Vector){0}; }
INLINE Vector root(Vector a) { return __builtin_elementwise_sqrt(a); }
INLINE Vector at_least(Vector a, float least) { return __builtin_elementwise_max(a, splat(least)); }

INLINE Pair conjugate(Pair a) { return (Pair){a.re, -a.im}; }
INLINE Pair plus(Pair a, Pair b) { return (Pair){a.re + b.re, a.im + b.im}; }
INLINE Pair minus(Pair a, Pair b) { return (Pair){a.re - b.re, a.im - b.im}; }
INLINE Pair scaled(Pair a, Vector by) { return (Pair){a.re * by, a.im * by}; }
INLINE Pair times(Pair a, Pair b) { return (Pair){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
INLINE Pair times_conjugate(Pair a, Pair b) { return (Pair){a.re * b.re + a.im * b.im, a.im * b.re - a.re * b.im}; }
INLINE Vector squared(Pair a) { return a.re * a.re + a.im * a.im; }

/* The first and the second half of two registers' lanes in turn; and the even and the odd lanes of two. */
#if defined(__AVX512F__)
#define ZIP(n) n, 16 + n, n + 1, 17 + n, n + 2, 18 + n, n + 3, 19 + n, n + 4, 20 + n, n + 5, 21 + n, n + 6, 22 + n, n + 7, 23 + n
#define UNZIP(n) n, n + 2, n + 4, n + 6, n + 8, n + 10, n + 12, n + 14, n + 16, n + 18, n + 20, n + 22, n + 24, n + 26, n + 28, n + 30
#elif defined(__AVX2__)
#define ZIP(n) n, 8 + n, n + 1, 9 + n, n + 2, 10 + n, n + 3, 11 + n
#define UNZIP(n) n, n + 2, n + 4, n + 6, n + 8, n + 10, n + 12, n + 14
#else
#define ZIP(n) n, 4 + n, n + 1, 5 + n
#define UNZIP(n) n, n + 2, n + 4, n + 6
#endif
INLINE Pair zip(Vector a, Vector b) {
    return (Pair){__builtin_shufflevector(a, b, ZIP(0)), __builtin_shufflevector(a, b, ZIP(WIDTH / 2))};
}
INLINE Pair unzip(Vector a, Vector b) {
    return (Pair){__builtin_shufflevector(a, b, UNZIP(0)), __builtin_shufflevector(a, b, UNZIP(1))};
}

INLINE void transpose(const Vector *rows, Vector *columns) {
    Vector now[WIDTH];
    Pair next[WIDTH / 2];
    EACH(i, WIDTH) now[i] = rows[i];
    EACH(round, __builtin_ctz(WIDTH)) {
        EACH(i, WIDTH / 2) next[i] = zip(now[i], now[i + WIDTH / 2]);
        EACH(i, WIDTH / 2) now[2 * i] = next[i].re, now[2 * i + 1] = next[i].im;
    }
    EACH(i, WIDTH) columns[i] = now[i];
}

/* A register from row[at] on, with zeros where that is outside the row. */
__attribute__((noinline, unused)) static Vector load_within(const float *row, Count at, Count length) {
    Vector value = {0};
    for (Count l = 0; l < WIDTH; l++) value[l] = 0 <= at + l && at + l < length ? row[at + l] : 0;
    return value;
}

/* The last register of a row may be only partly `used`. Its other lanes are zero. */
INLINE Vector load(const float *from, Count used) { return used >= WIDTH ? VECTOR(*from) : load_within(from, 0, used); }

INLINE void store(float *to, Vector value, Count used) {
    Vector part = value;
    if (used >= WIDTH) VECTOR(*to) = value;
    else if (used > 0) memcpy(to, &part, used * sizeof(float));
}

/* From and to NumPy's complex numbers, whose parts alternate. */
INLINE Pair load_pair(const float *from, Count used) {
    return unzip(load(from, 2 * used), load(from + WIDTH, 2 * used - WIDTH));
}

/* The same down the rows of a matrix, where the processor cannot guess that the next columns will be wanted. */
INLINE Pair stream_pair(const float *from, Count used) {
    prefetch(from + 4 * LANES, 2 * LANES);
    return load_pair(from, used);
}

INLINE void store_pair(float *to, Pair value, Count used) {
    Pair halves = zip(value.re, value.im);
    store(to, halves.re, 2 * used), store(to + WIDTH, halves.im, 2 * used - WIDTH);
}
