/* Complex arithmetic on a register's worth of neighbouring bins. */

#include "simd.h"

typedef struct {
    Vector re, im;
} Pair;

INLINE Vector splat(float value) { return value + (Vector){0}; }
INLINE Vector root(Vector a) { return __builtin_elementwise_sqrt(a); }
INLINE Vector at_least(Vector a, float least) { return __builtin_elementwise_max(a, splat(least)); }

INLINE Pair plus(Pair a, Pair b) { return (Pair){a.re + b.re, a.im + b.im}; }
INLINE Pair minus(Pair a, Pair b) { return (Pair){a.re - b.re, a.im - b.im}; }
INLINE Pair scaled(Pair a, Vector by) { return (Pair){a.re * by, a.im * by}; }
INLINE Pair times(Pair a, Pair b) { return (Pair){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
INLINE Pair times_conjugate(Pair a, Pair b) { return (Pair){a.re * b.re + a.im * b.im, a.im * b.re - a.re * b.im}; }
INLINE Vector squared(Pair a) { return a.re * a.re + a.im * a.im; }

/* The last register of a row may be only partly `used`. Its other lanes are zero. */
INLINE Vector load(const float *from, Count used) {
    if (used == WIDTH) return VECTOR(*from);
    Vector value = {0};
    for (Count l = 0; l < used; l++) value[l] = from[l];
    return value;
}

INLINE void store(float *to, Vector value, Count used) {
    if (used == WIDTH) VECTOR(*to) = value;
    else for (Count l = 0; l < used; l++) to[l] = value[l];
}

/* From and to NumPy's complex numbers, whose parts alternate. */
INLINE Pair load_pair(const float *from, Count used) {
    Pair value = {0};
    if (used == WIDTH) for (int l = 0; l < WIDTH; l++) value.re[l] = from[2 * l], value.im[l] = from[2 * l + 1];
    else for (Count l = 0; l < used; l++) value.re[l] = from[2 * l], value.im[l] = from[2 * l + 1];
    return value;
}

INLINE void store_pair(float *to, Pair value, Count used) {
    if (used == WIDTH) for (int l = 0; l < WIDTH; l++) to[2 * l] = value.re[l], to[2 * l + 1] = value.im[l];
    else for (Count l = 0; l < used; l++) to[2 * l] = value.re[l], to[2 * l + 1] = value.im[l];
}
