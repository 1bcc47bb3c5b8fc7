/* One layer of a time-delay network: y = b + W [x before, x, x after], rectified, and plus x if asked. */

#include "pairs.h"

enum { ROWS = WIDTH == 16 ? 8 : 6 }; /* whose sums stay in registers together, two for each */
enum { COLUMNS = 2 * LANES };        /* to a multiple of which the weights and biases are padded */

/* x: (frames, steps, inputs). y: (frames - first, steps, outputs), for the frames from `first` on.
 * weights: (taps, inputs, padded outputs). biases: (steps, padded outputs).
 * Tap k is k - 1 delays away if there are two or three: in frames, or if `delay` is negative in steps. */
KERNEL Status layer(Count frames, Count steps, Count inputs, const float *x, Count taps, Count delay,
                    const float *weights, const float *biases, Count rectified, Count residual, Count first,
                    Count outputs, float *y) {
    Count rows = frames * steps, padded = (outputs + COLUMNS - 1) / COLUMNS * COLUMNS;
    float nothing[inputs];
    memset(nothing, 0, sizeof nothing);
    for (Count top = first * steps; top < rows; top += ROWS) {
        const float *in[3][ROWS], *bias[ROWS];
        for (Count r = 0, step = top % steps; r < ROWS; r++, step = step + 1 < steps ? step + 1 : 0) {
            bias[r] = biases + step * padded;
            for (Count k = 0; k < taps; k++) {
                Count away = taps > 1 ? k - 1 : 0, across = delay < 0 ? -away * delay : 0;
                Count row = top + r + (delay < 0 ? across : away * delay * steps);
                int there = 0 <= row && row < rows && 0 <= step + across && step + across < steps;
                in[k][r] = there ? x + row * inputs : nothing;
            }
        }
        for (Count o = 0; o < outputs; o += 2 * WIDTH) {
            Vector sums[ROWS][2];
            EACH(r, ROWS) EACH(v, 2) sums[r][v] = VECTOR(bias[r][o + v * WIDTH]);
            for (Count k = 0; k < taps; k++)
                for (Count i = 0; i < inputs; i++) {
                    const float *w = weights + (k * inputs + i) * padded + o;
                    EACH(r, ROWS) EACH(v, 2) sums[r][v] += in[k][r][i] * VECTOR(w[v * WIDTH]);
                }
            EACH(r, ROWS) EACH(v, 2) {
                Count column = o + v * WIDTH, used = outputs - column < WIDTH ? outputs - column : WIDTH;
                if (top + r >= rows || used <= 0) continue;
                Vector value = rectified ? at_least(sums[r][v], 0) : sums[r][v];
                if (residual) value += load(x + (top + r) * inputs + column, used);
                store(y + (top + r - first * steps) * outputs + column, value, used);
            }
        }
    }
    return DONE;
}
