/* How the phase of each cell turns from the frame before and from the bin below, pooled into bands. */

#include "simd.h"

/* spectrum: (1 + frames, bins) complex, which starts with the frame before the first.
 * expected: (bins,) complex, the conjugate of the turn in time that is taken for none.
 * edges: (bands + 1,), in bins. silence: (frames,), the power under which a turn shrinks to zero.
 * turns: (2, 2, frames, bands), the cosine and the sine of the turn in time, and then of that in frequency. */
KERNEL Status phase_turns(Count frames, Count bins, const float *spectrum, const float *expected, Count bands,
                          const int32_t *edges, const float *silence, float *turns) {
    enum { COSINE, SINE, SIZE };
    float cells[2][3][bins];
    for (Count t = 0; t < frames; t++) {
        const float *before = spectrum + 2 * t * bins, *now = before + 2 * bins;
        SIMD for (Count f = 0; f < bins; f++) {
            float re = now[2 * f] * before[2 * f] + now[2 * f + 1] * before[2 * f + 1];
            float im = now[2 * f + 1] * before[2 * f] - now[2 * f] * before[2 * f + 1];
            cells[0][COSINE][f] = re * expected[2 * f] - im * expected[2 * f + 1];
            cells[0][SINE][f] = re * expected[2 * f + 1] + im * expected[2 * f];
        }
        /* A sound in the middle of the frame gives neighbouring bins opposite signs, so that counts as no turn. */
        cells[1][COSINE][0] = cells[1][SINE][0] = 0;
        SIMD for (Count f = 1; f < bins; f++) {
            cells[1][COSINE][f] = -now[2 * f] * now[2 * f - 2] - now[2 * f + 1] * now[2 * f - 1];
            cells[1][SINE][f] = now[2 * f] * now[2 * f - 1] - now[2 * f + 1] * now[2 * f - 2];
        }
        for (Count kind = 0; kind < 2; kind++) {
            float *cosine = cells[kind][COSINE], *sine = cells[kind][SINE], *size = cells[kind][SIZE];
            /* These are powers already, and their squares could be out of the range of a float. */
            SIMD for (Count f = 0; f < bins; f++) size[f] = sqrt((double)cosine[f] * cosine[f] + (double)sine[f] * sine[f]);
            /* Each band's sums take the place of the bin with its number, which has been read by then. */
            for (Count b = 0; b < bands; b++) {
                if (edges[b + 1] == b + 1) continue;
                float sums[3] = {0};
                _Pragma("clang loop vectorize(disable) unroll(disable)") for (Count f = edges[b]; f < edges[b + 1]; f++)
                    sums[COSINE] += cosine[f], sums[SINE] += sine[f], sums[SIZE] += size[f];
                cosine[b] = sums[COSINE], sine[b] = sums[SINE], size[b] = sums[SIZE];
            }
            float *out = turns + (2 * kind * frames + t) * bands;
            SIMD for (Count b = 0; b < bands; b++) {
                float scale = 1 / (size[b] + silence[t]);
                out[b] = cosine[b] * scale, out[frames * bands + b] = sine[b] * scale;
            }
        }
    }
    return DONE;
}
