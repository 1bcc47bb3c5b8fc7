/* The short-time Fourier transform and its inverse, with the window and the overlap-add in the same pass.
 *
 * Neighbouring frames are transformed together, one in each lane, by Stockham's algorithm. A frame of real
 * samples is taken for half as many complex ones. turns: (size,) complex, exp(-2 pi i k / size).
 */

#include "pairs.h"

INLINE Pair turn(const float *turns, Count k) { return (Pair){splat(turns[2 * k]), splat(turns[2 * k + 1])}; }

/* From `stride` interleaved transforms of `radix * rest` points to `radix` times as many of `rest`. */
INLINE void pass(Count radix, Count rest, Count stride, const Pair *restrict x, Pair *restrict y, const float *turns) {
    Count apart = rest * stride;
    for (Count p = 0; p < rest; p++)
        for (Count q = 0; q < stride; q++) {
            const Pair *in = x + p * stride + q;
            Pair *out = y + radix * p * stride + q;
            if (radix == 4) {
                Pair a = plus(in[0], in[2 * apart]), b = plus(in[apart], in[3 * apart]);
                Pair c = minus(in[0], in[2 * apart]), d = minus(in[apart], in[3 * apart]), e = {d.im, -d.re};
                out[0] = plus(a, b);
                out[stride] = times(plus(c, e), turn(turns, 2 * stride * p));
                out[2 * stride] = times(minus(a, b), turn(turns, 4 * stride * p));
                out[3 * stride] = times(minus(c, e), turn(turns, 6 * stride * p));
                continue;
            }
            for (Count j = 0; j < radix; j++) {
                Pair sum = in[0];
                for (Count k = 1; k < radix; k++)
                    sum = plus(sum, j ? times(in[k * apart], turn(turns, j * k % radix * 2 * apart)) : in[k * apart]);
                out[j * stride] = j ? times(sum, turn(turns, 2 * stride * p * j)) : sum;
            }
        }
}

/* Of `points` in x, with y to spare. Returns the one that holds the result. */
static Pair *transform(Count points, Pair *x, Pair *y, const float *turns) {
    for (Count stride = 1, radix; points > 1; points /= radix, stride *= radix) {
        for (radix = points % 4 ? 2 : 4; points % radix;) radix++;
        if (radix == 4) pass(4, points / 4, stride, x, y, turns);
        else if (radix == 2) pass(2, points / 2, stride, x, y, turns);
        else if (radix == 3) pass(3, points / 3, stride, x, y, turns);
        else if (radix == 5) pass(5, points / 5, stride, x, y, turns);
        else if (radix == 7) pass(7, points / 7, stride, x, y, turns);
        else pass(radix, points / radix, stride, x, y, turns);
        Pair *done = y;
        y = x, x = done;
    }
    return x;
}

/* Twice bin k of the real frame, from points k and size / 2 - k of the complex one. It is its own inverse. */
INLINE Pair untangle(Pair own, Pair mirror, Pair by) {
    Pair odd = times(minus(own, conjugate(mirror)), by);
    return plus(plus(own, conjugate(mirror)), (Pair){odd.im, -odd.re});
}

/* Frame t is the `size` samples from starts[t], with zeros outside the audio. spectrum: (frames, bins) complex. */
KERNEL Status analyse(Count frames, const Count *starts, const float *audio, Count length, Count size,
                      const float *window, const float *turns, Count bins, float *spectrum) {
    Count half = size / 2, room = half + WIDTH;
    Pair *memory = malloc(2 * room * sizeof(Pair) + sizeof(Lanes)), *x = aligned(memory), *y = x + room;
    if (!memory) return NO_MEMORY;
    for (Count t = 0; t < frames; t += WIDTH) {
        for (Count i = 0; i < size; i += WIDTH) {
            Vector rows[WIDTH], taper = load(window + i, at_most(size - i, WIDTH));
            EACH(l, WIDTH) {
                Count at = starts[at_most(t + l, frames - 1)] + i;
                if (0 <= at && at + WIDTH <= length) rows[l] = taper * VECTOR(audio[at]);
                else rows[l] = taper * load_within(audio, at, length);
            }
            transpose(rows, (Vector *)x + i);
        }
        Pair *z = transform(half, x, y, turns);
        z[half] = z[0];
        for (Count f = 0; f < bins; f += WIDTH / 2) {
            Vector rows[WIDTH], columns[WIDTH];
            EACH(l, WIDTH / 2) {
                Count k = at_most(f + l, half);
                Pair bin = untangle(z[k], z[half - k], turn(turns, k));
                rows[2 * l] = bin.re, rows[2 * l + 1] = bin.im;
            }
            transpose(rows, columns);
            for (Count l = 0; l < at_most(frames - t, WIDTH); l++)
                store(spectrum + 2 * ((t + l) * bins + f), columns[l], at_most(2 * (bins - f), WIDTH));
        }
    }
    free(memory);
    return DONE;
}

/* Adds frame t to the audio from sample t * hop. Bins from `bins` up count as zeros. */
KERNEL Status synthesise(Count frames, const float *spectrum, Count bins, Count size, Count hop, const float *window,
                         const float *turns, float *audio) {
    Count half = size / 2, room = half + WIDTH;
    Pair *memory = calloc(2 * room * sizeof(Pair) + sizeof(Lanes), 1), *x = aligned(memory), *y = x + room;
    if (!memory) return NO_MEMORY;
    for (Count t = 0; t < frames; t += WIDTH) {
        Count here = at_most(frames - t, WIDTH);
        for (Count i = 0; i < 2 * bins; i += WIDTH) {
            Vector rows[WIDTH];
            EACH(l, WIDTH)
                rows[l] = load(spectrum + 2 * (t + at_most(l, here - 1)) * bins + i, at_most(2 * bins - i, WIDTH));
            transpose(rows, (Vector *)y + i);
        }
        memset(y + bins, 0, (half + 1 - bins) * sizeof(Pair));
        y[0].im = y[half].im = splat(0);
        /* The inverse is the conjugate of the transform of the conjugate. The window holds the last signs. */
        for (Count k = 0; k < half; k++) x[k] = untangle(conjugate(y[k]), conjugate(y[half - k]), turn(turns, k));
        Vector *samples = (Vector *)transform(half, x, y, turns);
        for (Count i = 0; i < size; i += WIDTH) {
            Count used = at_most(size - i, WIDTH);
            Vector rows[WIDTH], taper = load(window + i, used);
            transpose(samples + i, rows);
            for (Count l = 0; l < here; l++) {
                float *sum = audio + (t + l) * hop + i;
                store(sum, load(sum, used) + taper * rows[l], used);
            }
        }
    }
    free(memory);
    return DONE;
}
