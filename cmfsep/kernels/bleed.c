/* A filter from one talker's voice to another microphone, which follows the talker's movements.
 *
 * Each bin has its own filter, a few frames long, and each block of frames its own weighted least-squares fit
 * to the blocks around it. Neighbouring bins are solved together, one in each lane.
 */

#include "pairs.h"

enum { MAX_TAPS = 16, MAX_SUMS = MAX_TAPS * (MAX_TAPS + 3) / 2 };

/* Normal equations: a lower triangle by rows, with the right-hand side as one more row. */
INLINE Count row(Count i) { return i * (i + 1) / 2; }

INLINE void accumulate(Pair *sums, const Pair *voice, Pair target, Vector weight, Count taps) {
    for (Count i = 0; i <= taps; i++) {
        Pair weighted = scaled(i < taps ? voice[i] : target, weight);
        for (Count k = 0; k <= i && k < taps; k++, sums++) *sums = plus(*sums, times_conjugate(weighted, voice[k]));
    }
}

/* Cholesky's factor in place, with reciprocals on its diagonal. This also half solves the last row. */
INLINE void factorise(Pair *sums, const float *ridge, Count taps) {
    for (Count i = 0; i <= taps; i++)
        for (Count k = 0; k <= i && k < taps; k++) {
            Pair *cell = sums + row(i) + k, rest = *cell;
            for (Count m = 0; m < k; m++) rest = minus(rest, times_conjugate(sums[row(i) + m], sums[row(k) + m]));
            if (k < i) *cell = scaled(rest, sums[row(k) + k].re);
            /* Overlapping frames are nearly dependent: the small share keeps rounding from making a pivot negative. */
            else cell->re = 1 / root(at_least(rest.re, 0) + 1e-4f * cell->re + ridge[i]);
        }
}

/* voice, target, bleed: (frames, bins) complex. weights, doubt: (frames, bins).
 * heard: (blocks,), 0 where the voice is silent in every tap. keep: (blocks,), the weight in each block of the
 * one before it, and the other way round. Every block also has the weight `always` in every other. */
KERNEL Status follow_bleed(Count frames, Count bins, const float *voice, const float *target, const float *weights,
                           Count block, const float *heard, const float *keep, float always, Count taps, Count lead,
                           const float *ridge, float *bleed, float *doubt) {
    Count blocks = (frames + block - 1) / block, size = row(taps) + taps, padded = frames + taps - 1;
    Pair *memory = calloc(padded + 2 * blocks * size, sizeof(Pair));
    if (!memory) return NO_MEMORY;
    Pair *lagged = memory, *own = lagged + padded, *earlier = own + blocks * size;
    for (Count f = 0; f < bins; f += WIDTH) {
        Count used = bins - f < WIDTH ? bins - f : WIDTH;
        Pair total[MAX_SUMS] = {0}, running[MAX_SUMS] = {0}, sums[MAX_SUMS], solved[MAX_TAPS];
        for (Count t = 0; t < frames; t++) lagged[t + taps - 1 - lead] = load_pair(voice + 2 * (t * bins + f), used);
        memset(own, 0, blocks * size * sizeof(Pair));
        for (Count b = 0; b < blocks; b++) {
            for (Count t = b * block; heard[b] && t < (b + 1) * block && t < frames; t++)
                accumulate(own + b * size, lagged + t, load_pair(target + 2 * (t * bins + f), used),
                           load(weights + t * bins + f, used), taps);
            for (Count s = 0; s < size; s++) {
                earlier[b * size + s] = scaled(running[s], splat(keep[b]));
                running[s] = plus(earlier[b * size + s], own[b * size + s]);
                total[s] = plus(total[s], scaled(own[b * size + s], splat(always)));
            }
        }
        memset(running, 0, sizeof running);
        for (Count b = blocks; b--;) {
            for (Count s = 0; s < size; s++) {
                Pair later = plus(running[s], own[b * size + s]);
                sums[s] = plus(plus(later, earlier[b * size + s]), total[s]);
                running[s] = scaled(later, splat(keep[b]));
            }
            if (!heard[b]) continue;
            factorise(sums, ridge, taps);
            for (Count t = b * block; t < (b + 1) * block && t < frames; t++) {
                Pair estimate = {0};
                Vector variance = {0};
                for (Count i = 0; i < taps; i++) {
                    Pair rest = lagged[t + i];
                    for (Count k = 0; k < i; k++) rest = minus(rest, times(sums[row(i) + k], solved[k]));
                    solved[i] = scaled(rest, sums[row(i) + i].re);
                    estimate = plus(estimate, times(sums[row(taps) + i], solved[i]));
                    variance += squared(solved[i]);
                }
                store_pair(bleed + 2 * (t * bins + f), estimate, used);
                store(doubt + t * bins + f, variance, used);
            }
        }
    }
    free(memory);
    return DONE;
}
