/* A filter from one talker's voice to another microphone, which follows their movements; and the gains after it.
 *
 * Each bin has its own filter, a few frames long, and each block of frames its own weighted least-squares fit
 * to the blocks around it. Neighbouring bins are solved together, one in each lane.
 */

#include "pairs.h"

enum { TAPS = 9, SUMS = TAPS * (TAPS + 3) / 2 };

/* Normal equations: a lower triangle by rows, with the right-hand side as one more row. */
INLINE Count row(Count i) { return i * (i + 1) / 2; }

/* Of one block. A row at a time, so that its sums stay in registers. */
INLINE void accumulate(Pair *sums, const Pair *voice, const Pair *target, const Vector *weights, Count frames) {
    EACH(i, TAPS + 1) {
        Pair own[TAPS] = {0};
        for (Count t = 0; t < frames; t++) {
            Pair weighted = scaled(i < TAPS ? voice[t + i] : target[t], weights[t]);
            EACH(k, TAPS) if (k <= i) own[k] = plus(own[k], times_conjugate(weighted, voice[t + k]));
        }
        EACH(k, TAPS) if (k <= i) sums[row(i) + k] = own[k];
    }
}

/* Cholesky's factor in place, with reciprocals on its diagonal. This also half solves the last row. */
INLINE void factorise(Pair *sums, const float *ridge) {
    EACH(k, TAPS) EACH(i, TAPS + 1) if (i >= k) {
        Pair *cell = sums + row(i) + k, rest = *cell;
        EACH(m, TAPS) if (m < k) rest = minus(rest, times_conjugate(sums[row(i) + m], sums[row(k) + m]));
        if (k < i) *cell = scaled(rest, sums[row(k) + k].re);
        /* Overlapping frames are nearly dependent: the small share keeps rounding from making a pivot negative. */
        else cell->re = 1 / root(at_least(rest.re, 0) + 1e-4f * cell->re + ridge[i]);
    }
}

/* What the fit predicts of one frame. The variance of that is added to `doubt`. */
INLINE Pair predict(const Pair *factor, const Pair *voice, Vector *doubt) {
    Pair estimate = {0}, rest[TAPS];
    EACH(i, TAPS) rest[i] = voice[i];
    EACH(k, TAPS) {
        Pair solved = scaled(rest[k], factor[row(k) + k].re);
        EACH(i, TAPS) if (i > k) rest[i] = minus(rest[i], times(factor[row(i) + k], solved));
        estimate = plus(estimate, times(factor[row(TAPS) + k], solved));
        *doubt += squared(solved);
    }
    return estimate;
}

/* voice, target: (frames, bins) complex. noise, doubt: (frames, bins). level: (bins,).
 * heard: (blocks,), 0 where the voice is silent in every tap. keep: (blocks,), the weight in each block of the
 * one before it, and the other way round. Every block also has the weight `always` in every other. */
KERNEL Status cancel_bleed(Count frames, Count bins, const float *voice, const float *level, float *target,
                           const float *noise, Count block, const float *heard, const float *keep, float always,
                           Count lead, const float *ridge, float *doubt) {
    Count blocks = (frames + block - 1) / block, padded = frames + TAPS - 1;
    Pair *memory = calloc(padded + 2 * blocks * SUMS + LANES, sizeof(Pair));
    if (!memory) return NO_MEMORY;
    Pair *lagged = aligned(memory), *own = lagged + padded, *earlier = own + blocks * SUMS;
    for (Count f = 0; f < bins; f += WIDTH) {
        Count used = at_most(bins - f, WIDTH);
        Pair total[SUMS] = {0}, running[SUMS] = {0}, sums[SUMS], wanted[block];
        Vector gain = root(load(level + f, used)), weights[block];
        for (Count t = 0; t < frames; t++)
            lagged[t + TAPS - 1 - lead] = scaled(stream_pair(voice + 2 * (t * bins + f), used), gain);
        float fade = 1; /* of the running sums, since the last block that was heard */
        for (Count b = 0; b < blocks; b++) {
            Count first = b * block, count = at_most(frames - first, block);
            fade = fade > 1e-12f ? fade * keep[b] : 0;
            if (!heard[b]) continue;
            for (Count t = 0, at = first * bins + f; t < count; t++, at += bins) {
                prefetch(noise + at + 2 * LANES, 1), prefetch(doubt + at + LANES, 1);
                wanted[t] = stream_pair(target + 2 * at, used), weights[t] = 1 / at_least(load(noise + at, used), 1e-30f);
            }
            accumulate(own + b * SUMS, lagged + first, wanted, weights, count);
            for (Count s = b * SUMS, m = 0; m < SUMS; s++, m++) {
                earlier[s] = scaled(running[m], splat(fade));
                running[m] = plus(earlier[s], own[s]);
                total[m] = plus(total[m], scaled(own[s], splat(always)));
            }
            fade = 1;
        }
        fade = 0;
        for (Count b = blocks; b--; fade = fade > 1e-12f ? fade * keep[b] : 0) {
            if (!heard[b]) continue;
            for (Count s = b * SUMS, m = 0; m < SUMS; s++, m++) {
                running[m] = plus(scaled(running[m], splat(fade)), own[s]);
                sums[m] = plus(plus(running[m], earlier[s]), total[m]);
            }
            fade = 1;
            factorise(sums, ridge);
            for (Count t = b * block, at = t * bins + f; t < at_most((b + 1) * block, frames); t++, at += bins) {
                Vector variance = load(doubt + at, used);
                store_pair(target + 2 * at, minus(load_pair(target + 2 * at, used), predict(sums, lagged + t, &variance)), used);
                store(doubt + at, variance, used);
            }
        }
    }
    free(memory);
    return DONE;
}

/* voice = rest |rest|² / (|rest|² + missed) while speaking, and its power as a room that keeps `echo` draws it out. */
KERNEL Status keep_voice(Count frames, Count bins, const float *rest, const float *missed, const float *speaking,
                         float echo, float *voice, float *ringing) {
    for (Count t = 0; t < frames; t++)
        for (Count f = 0, at = t * bins; f < bins; f += WIDTH, at += WIDTH) {
            Count used = at_most(bins - f, WIDTH);
            Pair x = load_pair(rest + 2 * at, used);
            x = speaking[t] ? scaled(x, squared(x) / (squared(x) + load(missed + at, used) + 1e-30f)) : (Pair){0};
            Vector before = t ? load(ringing + at - bins, used) : splat(0);
            store_pair(voice + 2 * at, x, used);
            store(ringing + at, at_least((1 - echo) * squared(x) + echo * before, 1e-30f), used); /* no denormals */
        }
    return DONE;
}

/* Of a spectrum of `bins`, leaves what is to be taken from it. What is kept is `rest` in its `low` bins and itself
 * above, turned down by a gain, or towards the tone as far as the frame is shut. Hiss makes up the tone. */
KERNEL Status gate_bleed(Count frames, Count bins, Count low, float *spectrum, const float *rest, const float *missed,
                         const float *treble, const float *shut, const float *tone, const float *hiss,
                         const int32_t *rows) {
    float *before = malloc(bins * sizeof(float)); /* the last frame's power */
    if (!before) return NO_MEMORY;
    for (Count t = 0; t < frames; t++)
        for (Count f = 0, used; f < bins; f += used) {
            used = at_most((f < low ? low : bins) - f, WIDTH);
            float *own = spectrum + 2 * (t * bins + f);
            const float *from = f < low ? rest + 2 * (t * low + f) : own;
            Pair x = load_pair(from, used), next = load_pair(from + 2 * (t + 1 < frames) * (f < low ? low : bins), used);
            Vector level = 0.25f * ((t ? load(before + f, used) : squared(x)) + squared(next)) + 0.5f * squared(x) + 1e-30f;
            store(before + f, squared(x), used);
            Vector gain = f < low ? level / (level + load(missed + t * low + f, used)) : splat(treble[t]);
            Vector floor = load(tone + f, used);
            gain -= shut[t] * at_least(gain - 2 * floor / (level + floor), 0);
            Vector lacking = at_least(__builtin_elementwise_min(floor, 4 * level) - gain * gain * level, 0);
            Pair filler = load_pair(hiss + 2 * (rows[t] * bins + f), used);
            filler = scaled(filler, root(at_least(1 - gain * gain, 0) * lacking));
            store_pair(own, minus(load_pair(own, used), plus(scaled(x, gain), filler)), used);
        }
    free(before);
    return DONE;
}
