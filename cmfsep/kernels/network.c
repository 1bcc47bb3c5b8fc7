/* One layer of a network: y = bias + the sum over the taps of W x, rectified and plus x if asked. */

#include "pairs.h"

enum { ROWS = WIDTH == 16 ? 8 : 6 }; /* whose sums stay in registers together, two for each */
enum { COLUMNS = 2 * LANES };        /* to a multiple of which the weights and biases are padded */

/* x: (frames, steps, inputs). y: (frames - first, steps / stride, outputs), for the frames from `first` on.
 * offsets: (taps, 2), in frames and in steps. weights: (taps, inputs, padded outputs).
 * biases: (bias_rows, padded outputs), with one row for all steps of y or a row for each.
 * A row is one step of one frame. */
KERNEL Status convolve(Count frames, Count steps, Count inputs, const float *x, Count taps, const Count *offsets,
                       const float *weights, Count bias_rows, const float *biases, Count stride, Count rectified,
                       Count residual, Count first, Count outputs, float *y) {
    Count y_steps = (steps + stride - 1) / stride, rows = (frames - first) * y_steps;
    Count padded = (outputs + COLUMNS - 1) / COLUMNS * COLUMNS;
    float nothing[inputs];
    memset(nothing, 0, sizeof nothing);
    for (Count top = 0; top < rows; top += ROWS) {
        const float *in[taps][ROWS], *bias[ROWS];
        Count frame = first + top / y_steps, step = top % y_steps;
        for (Count r = 0; r < ROWS; r++) {
            bias[r] = biases + (step < bias_rows ? step : 0) * padded;
            for (Count k = 0; k < taps; k++) {
                Count t = frame + offsets[2 * k], s = step * stride + offsets[2 * k + 1];
                int there = 0 <= t && t < frames && 0 <= s && s < steps;
                in[k][r] = there ? x + (t * steps + s) * inputs : nothing;
            }
            if (++step == y_steps) step = 0, frame++;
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
                if (residual) value += load(x + (first * steps + top + r) * inputs + column, used);
                store(y + (top + r) * outputs + column, value, used);
            }
        }
    }
    return DONE;
}
