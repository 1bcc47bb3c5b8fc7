/* Small Hermitian matrices, one in each lane. Packed, a matrix is n² real planes: its real parts on and below the
 * diagonal, and above it the imaginary parts of their mirror images.
 */

#include "pairs.h"

enum { MOST = 4 }; /* rows */
typedef Pair Matrix[MOST][MOST];

INLINE Pair entry(const Vector *planes, int i, int k, int n) {
    if (i == k) return (Pair){planes[i * n + i], {0}};
    return i > k ? (Pair){planes[i * n + k], planes[k * n + i]} : (Pair){planes[k * n + i], -planes[i * n + k]};
}

/* Gauss and Jordan's elimination, which needs no pivoting for a positive definite matrix. */
INLINE void invert(Matrix a, int n) {
    EACH(p, n) {
        Vector pivot = 1 / at_least(a[p][p].re, 1e-6f);
        a[p][p] = (Pair){splat(1), {0}};
        EACH(k, n) a[p][k] = scaled(a[p][k], pivot);
        EACH(i, n) if (i != p) {
            Pair factor = a[i][p];
            a[i][p] = (Pair){0};
            EACH(k, n) a[i][k] = minus(a[i][k], times(factor, a[p][k]));
        }
    }
}

INLINE void apply(int n, const Vector *shape, const Pair *x, Pair *product) {
    EACH(i, n) product[i] = (Pair){0};
    EACH(i, n) EACH(k, n) product[i] = plus(product[i], times(entry(shape, i, k, n), x[k]));
}

/* planes += weight x xᴴ */
INLINE void add_outer(int n, Vector *planes, const Pair *x, Vector weight) {
    EACH(i, n) EACH(k, n) if (k <= i) {
        Pair product = scaled(times_conjugate(x[i], x[k]), weight);
        planes[i * n + k] += product.re;
        if (k < i) planes[k * n + i] += product.im;
    }
}

/* The lower factor of planes + floor I, with reciprocals on its diagonal. */
INLINE void cholesky(int n, const Vector *planes, Vector floor, Matrix factor) {
    EACH(i, n) EACH(k, n) if (k <= i) {
        Pair rest = entry(planes, i, k, n);
        EACH(m, n) if (m < k) rest = minus(rest, times_conjugate(factor[i][m], factor[k][m]));
        if (k < i) factor[i][k] = scaled(rest, factor[k][k].re);
        else factor[i][i] = (Pair){1 / root(at_least(rest.re, 0) + floor), {0}};
    }
}
