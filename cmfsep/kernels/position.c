/* The local Gaussian model: in each cell, source j adds sound of covariance v_j R_j across the channels.
 *
 * Neighbouring bins are solved together, one in each lane. A Hermitian matrix is stored as channels² real planes:
 * its real parts on and below the diagonal, and above it the imaginary parts of their mirror images.
 */

#include "pairs.h"

enum { MOST = 4 }; /* channels */
typedef Pair Matrix[MOST][MOST];

#define UNROLLED _Pragma("clang loop unroll(full)")
#define EACH(i, n) UNROLLED for (int i = 0; i < (n); i++)

INLINE Pair conjugate(Pair a) { return (Pair){a.re, -a.im}; }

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

/* One cell under the model, scaled so that its sources' powers sum to one. */
typedef struct {
    Vector total;
    Matrix inverse; /* of the sum of the sources' covariances */
    Pair solved[MOST]; /* the inverse times the spectrum */
} Cell;

/* `plane` floats lie between a cell's powers, and twice as many between its channels. */
INLINE Cell solve(int n, Count sources, const Vector *shapes, const float *spectra, const float *powers, Count plane,
                  Count used) {
    Cell cell = {.total = splat(1e-20f)};
    Vector mixed[MOST * MOST] = {0};
    for (Count j = 0; j < sources; j++) {
        Vector power = load(powers + j * plane, used);
        cell.total += power;
        EACH(s, n * n) mixed[s] += power * shapes[j * n * n + s];
    }
    Vector scale = 1 / cell.total, unit = root(scale);
    EACH(s, n * n) mixed[s] *= scale;
    EACH(i, n) EACH(k, n) cell.inverse[i][k] = entry(mixed, i, k, n);
    invert(cell.inverse, n);
    EACH(k, n) {
        Pair x = scaled(load_pair(spectra + 2 * k * plane, used), unit);
        EACH(i, n) cell.solved[i] = plus(cell.solved[i], times(cell.inverse[i][k], x));
    }
    return cell;
}

INLINE void apply(int n, const Vector *shape, const Pair *x, Pair *product) {
    EACH(i, n) product[i] = (Pair){0};
    EACH(i, n) EACH(k, n) product[i] = plus(product[i], times(entry(shape, i, k, n), x[k]));
}

/* Adds a source's second moment, that of its estimate and what the filter leaves in doubt. Returns its new power. */
INLINE Vector improve(int n, const Cell *cell, const Vector *shape, Vector power, Vector prior, float trust,
                      Vector weight, Vector *moment) {
    Vector share = power / cell->total, wanted = {0}, granted = {0};
    Matrix gain = {0};
    Pair image[MOST];
    apply(n, shape, cell->solved, image);
    EACH(i, n) EACH(k, n) EACH(m, n) gain[i][k] = plus(gain[i][k], times(entry(shape, i, m, n), cell->inverse[m][k]));
    EACH(i, n) wanted += times_conjugate(image[i], cell->solved[i]).re, granted += gain[i][i].re;
    weight *= share * share;
    EACH(i, n) EACH(k, n) if (k <= i) {
        Pair change = times_conjugate(image[i], image[k]);
        EACH(m, n) change = minus(change, times(gain[i][m], entry(shape, m, k, n)));
        Pair second = scaled(plus(entry(shape, i, k, n), scaled(change, share)), weight);
        moment[i * n + k] += second.re;
        if (k < i) moment[k * n + i] += second.im;
    }
    return (1 - trust) * power * at_least(wanted, 0) / at_least(granted, 1e-9f) + trust * prior;
}

typedef struct {
    Count sources, frames, bins, block;
    const float *spectra, *shapes, *priors, *frame_weights, *cell_weights;
    float trust, *powers, *moments, *images;
} Work;

INLINE void sweep(int n, Work w, Vector *shapes) {
    Count size = w.sources * n * n, plane = w.frames * w.bins;
    Vector *moments = shapes + size;
    for (Count b = 0; b * w.block < w.frames; b++)
        for (Count f = 0; f < w.bins; f += WIDTH) {
            Count used = w.bins - f < WIDTH ? w.bins - f : WIDTH, first = b * size * w.bins + f;
            for (Count s = 0; s < size; s++) shapes[s] = load(w.shapes + first + s * w.bins, used), moments[s] = splat(0);
            for (Count t = b * w.block; t < (b + 1) * w.block && t < w.frames; t++) {
                Count here = t * w.bins + f;
                Cell cell = solve(n, w.sources, shapes, w.spectra + 2 * here, w.powers + here, plane, used);
                for (Count j = 0; j < w.sources; j++) {
                    Count own = j * plane + here;
                    Vector power = load(w.powers + own, used);
                    if (w.images) {
                        Pair image[MOST];
                        apply(n, shapes + j * n * n, cell.solved, image);
                        EACH(i, n) store_pair(w.images + 2 * ((j * n + i) * plane + here),
                                              scaled(image[i], power / root(cell.total)), used);
                        continue;
                    }
                    Vector weight = w.frame_weights[j * w.frames + t] * load(w.cell_weights + here, used);
                    store(w.powers + own, improve(n, &cell, shapes + j * n * n, power, load(w.priors + own, used),
                                                  w.trust, weight, moments + j * n * n), used);
                }
            }
            for (Count s = 0; w.moments && s < size; s++) store(w.moments + first + s * w.bins, moments[s], used);
        }
}

INLINE Status run(Count channels, Work work) {
    Vector *memory = malloc(2 * work.sources * channels * channels * sizeof(Vector));
    if (!memory) return NO_MEMORY;
    if (channels == 2) sweep(2, work, memory);
    else if (channels == 3) sweep(3, work, memory);
    else sweep(4, work, memory);
    free(memory);
    return DONE;
}

/* spectra: (channels, frames, bins) complex. shapes, moments: (blocks, sources, channels², bins).
 * powers, priors: (sources, frames, bins). frame_weights: (sources, frames). cell_weights: (frames, bins). */
KERNEL Status improve_positions(Count channels, Count sources, Count frames, Count bins, Count block,
                                const float *spectra, const float *shapes, float *powers, const float *priors,
                                float trust, const float *frame_weights, const float *cell_weights, float *moments) {
    return run(channels, (Work){sources, frames, bins, block, spectra, shapes, priors, frame_weights, cell_weights,
                                trust, powers, moments, NULL});
}

/* images: (sources, channels, frames, bins) complex. */
KERNEL Status wiener(Count channels, Count sources, Count frames, Count bins, Count block, const float *spectra,
                     const float *shapes, float *powers, float *images) {
    return run(channels, (Work){sources, frames, bins, block, spectra, shapes, .powers = powers, .images = images});
}
