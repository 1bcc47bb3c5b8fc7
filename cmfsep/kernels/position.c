/* The local Gaussian model: in each cell, source j adds sound of covariance v_j R_j across the channels.
 *
 * A strip of neighbouring bins, one in each lane, is taken through the whole fit while it is in the cache.
 * position.py describes the arrays, and tests/spatial/test_position.py has the same steps in NumPy.
 */

#include "hermitian.h"

static const float TINY = 1e-15f;

typedef struct {
    float whitening, faint, open, trust, loading, cancelling, idle;
} Constants;

typedef struct {
    Count sources, frames, bins, block, blocks;
    Constants given;
    Count first, used;  /* of the strip's bins */
    Matrix factor;      /* which undoes the whitening */
    Pair steering[MOST]; /* from the downmix to the whitened channels */
    Pair *cells, *parts, *mixed; /* (frames, channels) whitened; (frames, sources); and their sum */
    Vector *weights, *priors, *powers, *shapes, *moments;
} Strip;

INLINE void *allocate(Strip *s, int n) {
    Count cells = s->frames * s->sources, shapes = s->blocks * s->sources * n * n;
    void *memory = malloc((s->frames * (2 * n + 3) + 4 * cells + 2 * shapes + 1) * sizeof(Lanes));
    s->cells = aligned(memory), s->parts = s->cells + s->frames * n, s->mixed = s->parts + cells;
    s->weights = (Vector *)(s->mixed + s->frames), s->priors = s->weights + s->frames, s->powers = s->priors + cells;
    s->shapes = s->powers + cells, s->moments = s->shapes + shapes;
    return memory;
}

INLINE Count place_of(const Strip *s, Count row, Count t) { return 2 * ((row * s->frames + t) * s->bins + s->first); }

/* Load a strip, and whiten it: the microphones' spacing and gains then no longer matter. */
INLINE void gather(Strip *s, int n, const float *spectra, const float *parts) {
    Vector covariance[MOST * MOST] = {0}, trace = {0}, energy = splat(TINY * s->frames);
    for (Count t = 0; t < s->frames; t++) {
        EACH(i, n) s->cells[t * n + i] = stream_pair(spectra + place_of(s, i, t), s->used);
        add_outer(n, covariance, s->cells + t * n, splat(1.0f / s->frames));
        s->mixed[t] = (Pair){0};
        for (Count j = 0; j < s->sources; j++)
            s->mixed[t] = plus(s->mixed[t], s->parts[t * s->sources + j] = stream_pair(parts + place_of(s, j, t), s->used));
        energy += squared(s->mixed[t]);
    }
    EACH(i, n) trace += covariance[i * n + i], s->steering[i] = (Pair){0};
    cholesky(n, covariance, s->given.whitening * trace + TINY, s->factor);
    for (Count t = 0; t < s->frames; t++) EACH(i, n) {
        Pair *x = s->cells + t * n;
        EACH(k, n) if (k < i) x[i] = minus(x[i], times(s->factor[i][k], x[k]));
        x[i] = scaled(x[i], s->factor[i][i].re);
        s->steering[i] = plus(s->steering[i], times_conjugate(x[i], s->mixed[t]));
    }
    EACH(i, n) s->steering[i] = scaled(s->steering[i], 1 / energy);
}

/* What the downmix does not predict of a channel. */
INLINE Pair side(const Strip *s, int n, Count t, int i) {
    return minus(s->cells[t * n + i], times(s->steering[i], s->mixed[t]));
}

INLINE Status sum_sides(Strip s, int n, const float *spectra, const float *parts, Count start, Count stop,
                        Count stride, Count width, float *crosses, float *own, float *there) {
    void *memory = allocate(&s, n);
    if (!memory) return NO_MEMORY;
    /* Runs of LANES bins, `stride` runs apart */
    for (Count column = 0; column < width; column += WIDTH) {
        s.first = start + column / LANES * LANES * stride + column % LANES;
        s.used = at_most(width - column, WIDTH);
        gather(&s, n, spectra, parts);
        for (Count b = 0; b < s.blocks; b++)
            for (Count j = 0; j < s.sources; j++) {
                Pair cross[MOST] = {0};
                Vector level = {0}, sides = {0};
                for (Count t = b * s.block; t < at_most((b + 1) * s.block, s.frames); t++) {
                    Pair part = s.parts[t * s.sources + j];
                    level += squared(part);
                    EACH(i, n) cross[i] = plus(cross[i], times_conjugate(side(&s, n, t, i), part));
                    EACH(i, n) sides += squared(side(&s, n, t, i)) * (1.0f / (n - 1));
                    sides += s.given.faint;
                }
                EACH(i, n) store_pair(crosses + 2 * (((j * n + i) * s.blocks + b) * width + column), cross[i], s.used);
                store(own + (j * s.blocks + b) * width + column, level, s.used);
                store(there + b * width + column, sides, s.used);
            }
    }
    free(memory);
    return DONE;
}

/* One cell under the model, scaled so that its sources' powers sum to one. */
typedef struct {
    Vector scale, unit; /* one over their total, and its root */
    Matrix inverse;     /* of the sum of the sources' covariances */
    Pair solved[MOST];  /* the inverse times the spectrum */
} Cell;

INLINE Cell solve(int n, Count sources, const Vector *shapes, const Pair *x, const Vector *powers) {
    Cell cell = {0};
    Vector mixed[MOST * MOST] = {0}, total = splat(1e-20f);
    for (Count j = 0; j < sources; j++) {
        total += powers[j];
        EACH(s, n * n) mixed[s] += powers[j] * shapes[j * n * n + s];
    }
    cell.scale = 1 / total, cell.unit = root(cell.scale);
    EACH(s, n * n) mixed[s] *= cell.scale;
    EACH(i, n) EACH(k, n) cell.inverse[i][k] = entry(mixed, i, k, n);
    invert(cell.inverse, n);
    EACH(i, n) EACH(k, n) cell.solved[i] = plus(cell.solved[i], times(cell.inverse[i][k], scaled(x[k], cell.unit)));
    return cell;
}

/* Adds a source's second moment, that of its estimate and what the filter leaves in doubt. Returns its new power. */
INLINE Vector improve(int n, const Cell *cell, const Vector *shape, Vector power, Vector prior, float trust,
                      Vector weight, Vector *moment) {
    Vector share = at_least(power * cell->scale, 1e-9f), wanted = {0}, granted = {0};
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

/* Each block's shapes from the moments around it, with a mean of one on the diagonal. */
INLINE void remember(Strip *s, int n, const float *memory) {
    for (Count b = 0; b < s->blocks; b++)
        for (Count j = 0; j < s->sources; j++) {
            Vector sum[MOST * MOST] = {0}, trace = {0};
            for (Count other = 0; other < s->blocks; other++)
                EACH(m, n * n) sum[m] += memory[(j * s->blocks + b) * s->blocks + other]
                    * s->moments[(other * s->sources + j) * n * n + m];
            EACH(i, n) trace += sum[i * n + i] += TINY;
            Vector scale = (float)n / trace;
            EACH(m, n * n) s->shapes[(b * s->sources + j) * n * n + m] = sum[m] * scale + (m % (n + 1) ? 0 : s->given.loading);
        }
    memset(s->moments, 0, s->blocks * s->sources * n * n * sizeof(Vector));
}

/* From the cells that the downmix gave to each source, and then by expectation-maximisation. */
INLINE void fit(Strip *s, int n, const float *presence, const float *memory, Count steps) {
    Count sources = s->sources, size = sources * n * n;
    Vector mean = {0};
    memset(s->moments, 0, s->blocks * size * sizeof(Vector));
    for (Count t = 0; t < s->frames; t++) {
        s->weights[t] = splat(TINY);
        EACH(i, n) s->weights[t] += squared(s->cells[t * n + i]) * (1.0f / n);
        mean += s->weights[t] * (1.0f / s->frames);
    }
    for (Count t = 0; t < s->frames; t++) {
        Vector level = s->weights[t], faintness = 1 / (level + s->given.faint * mean), total = {0};
        s->weights[t] *= faintness;
        for (Count j = 0; j < sources; j++) total += squared(s->parts[t * sources + j]) + TINY;
        for (Count j = 0; j < sources; j++) {
            Vector mask = at_least((squared(s->parts[t * sources + j]) + TINY) / total, 1e-7f);
            Vector weight = mask * mask * mask * mask * faintness;
            add_outer(n, s->moments + t / s->block * size + j * n * n, s->cells + t * n, weight);
            s->powers[t * sources + j] = s->priors[t * sources + j] = (mask + s->given.open * presence[j * s->frames + t]) * level;
        }
    }
    for (remember(s, n, memory); steps--; remember(s, n, memory))
        for (Count b = 0; b < s->blocks; b++)
            for (Count t = b * s->block; t < at_most((b + 1) * s->block, s->frames); t++) {
                Vector *powers = s->powers + t * sources;
                Cell cell = solve(n, sources, s->shapes + b * size, s->cells + t * n, powers);
                for (Count j = 0; j < sources; j++)
                    powers[j] = improve(n, &cell, s->shapes + b * size + j * n * n, powers[j], s->priors[t * sources + j],
                                        s->given.trust, s->weights[t], s->moments + b * size + j * n * n);
            }
}

/* Blend the filter's images with the downmix's own split, and undo the whitening. told: (sources, frames). */
INLINE void render(Strip *s, int n, const float *told, int fitted, float *ratios, float *images) {
    Count sources = s->sources;
    for (Count t = 0; t < s->frames; t++) {
        const Pair *parts = s->parts + t * sources;
        const Vector *shapes = s->shapes + t / s->block * sources * n * n, *powers = s->powers + t * sources;
        Pair found[sources][MOST], ratio[sources], moved[MOST] = {0};
        Vector total = {0};
        Cell cell = fitted ? solve(n, sources, shapes, s->cells + t * n, powers) : (Cell){0};
        for (Count j = 0; j < sources; j++) {
            ratio[j] = times_conjugate(parts[j], s->mixed[t]);
            total += ratio[j].re += s->given.cancelling * squared(parts[j]) + TINY;
        }
        for (Count j = 0; j < sources; j++) {
            Pair image[MOST];
            ratio[j] = scaled(ratio[j], 1 / total);
            EACH(i, n) found[j][i] = plus(times(s->steering[i], parts[j]), times(ratio[j], side(s, n, t, i)));
            if (!fitted) continue;
            apply(n, shapes + j * n * n, cell.solved, image);
            EACH(i, n) {
                Pair change = minus(scaled(image[i], powers[j] * cell.unit), found[j][i]);
                change = scaled(change, splat(told[j * s->frames + t]));
                found[j][i] = plus(found[j][i], change), moved[i] = plus(moved[i], change);
            }
        }
        for (Count j = 0; j < sources - 1; j++) {
            if (ratios) store_pair(ratios + place_of(s, j, t), ratio[j], s->used);
            if (fitted) EACH(i, n) found[j][i] = minus(found[j][i], scaled(moved[i], powers[j] * cell.scale));
            EACH(i, n) {
                Pair image = scaled(found[j][i], 1 / s->factor[i][i].re);
                EACH(k, n) if (k < i) image = plus(image, times(s->factor[i][k], found[j][k]));
                prefetch(images + place_of(s, j * n + i, t) + 2 * LANES, 2 * LANES);
                store_pair(images + place_of(s, j * n + i, t), image, s->used);
            }
        }
    }
}

INLINE Status place_all(Strip s, int n, const float *spectra, float *parts, Count start, Count stop,
                        const float *presence, const float *memory, Count steps,
                        const float *told, Count bands, Count band, Count with_ratios, float *images) {
    void *room = allocate(&s, n);
    if (!room) return NO_MEMORY;
    for (s.first = start; s.first < stop; s.first += WIDTH) {
        const float *own = told + at_most((s.first - start) / band, bands - 1) * s.sources * s.frames;
        int fitted = 0;
        for (Count m = 0; m < s.sources * s.frames; m++) fitted |= own[m] > s.given.idle;
        s.used = at_most(stop - s.first, WIDTH);
        gather(&s, n, spectra, parts);
        if (fitted) fit(&s, n, presence, memory, steps);
        render(&s, n, own, fitted, with_ratios ? parts : NULL, images);
    }
    free(room);
    return DONE;
}

#define FOR_CHANNELS(function, ...) \
    Strip s = {sources, frames, bins, block, (frames + block - 1) / block, *given}; \
    return channels == 2 ? function(s, 2, __VA_ARGS__) : channels == 3 ? function(s, 3, __VA_ARGS__) : function(s, 4, __VA_ARGS__)

KERNEL Status sides(Count channels, Count sources, Count frames, Count bins, Count block, const Constants *given,
                    const float *spectra, const float *parts, Count start, Count stop, Count stride, Count width,
                    float *crosses, float *own, float *there) {
    FOR_CHANNELS(sum_sides, spectra, parts, start, stop, stride, width, crosses, own, there);
}

KERNEL Status place(Count channels, Count sources, Count frames, Count bins, Count block, const Constants *given,
                    const float *spectra, float *parts, Count start, Count stop, const float *presence,
                    const float *memory, Count steps, const float *told, Count bands, Count band, Count with_ratios,
                    float *images) {
    FOR_CHANNELS(place_all, spectra, parts, start, stop, presence, memory, steps, told, bands, band, with_ratios, images);
}
