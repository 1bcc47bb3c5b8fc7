/* One layer of a network: y = bias + the sum over the taps of W x, rectified if asked, plus an earlier output.
 *
 * Activations and weights are 16-bit integers, of which x86 multiplies twice as many at a time as of floats.
 * Inputs are taken two at a time: each output's weights for a pair of inputs lie side by side.
 */

#include "pairs.h"

enum { ROWS = WIDTH == 16 ? 8 : 6 }; /* The sums of so many rows stay in registers together. */
enum { COLUMNS = 2 * LANES };        /* The outputs' weights are padded to a multiple of this. */

#define VECTOR_OF(type, count) type __attribute__((vector_size((count) * sizeof(type)), aligned(1), may_alias))
typedef VECTOR_OF(int16_t, WIDTH) Shorts;
typedef VECTOR_OF(int16_t, 2 * WIDTH) ShortPairs;
typedef VECTOR_OF(int32_t, WIDTH) Ints;
typedef VECTOR_OF(int32_t, 2 * WIDTH) IntPairs;

INLINE Ints add_pairs(const IntPairs *pairs) {
    return __builtin_shufflevector(*pairs, *pairs, UNZIP(0)) + __builtin_shufflevector(*pairs, *pairs, UNZIP(1));
}

/* x86 multiplies and adds each pair in one instruction. Elsewhere it is faster to add the pairs at the end. */
#ifdef __x86_64__
typedef Ints Sums;
#define SUMS_OF(products) add_pairs(&(products))
#define TOTAL_OF(sums) (sums)
#else
typedef IntPairs Sums;
#define SUMS_OF(products) (products)
#define TOTAL_OF(sums) add_pairs(&(sums))
#endif

INLINE void accumulate(Sums *sums, const int16_t *pair, const int16_t *weights) {
    int32_t both;
    memcpy(&both, pair, sizeof both);
    ShortPairs repeated = (ShortPairs)(both + (Ints){0});
    IntPairs products = __builtin_convertvector(repeated, IntPairs);
    products *= __builtin_convertvector(*(const ShortPairs *)weights, IntPairs);
    *sums += SUMS_OF(products);
}

INLINE Shorts saturated(Vector value) {
    value = __builtin_elementwise_min(at_least(value, -INT16_MAX), splat(INT16_MAX));
    value += __builtin_elementwise_copysign(splat(0.5f), value);
    return __builtin_convertvector(__builtin_convertvector(value, Ints), Shorts);
}

/* x: (frames, steps, inputs), with an even number of inputs.
 * y: (frames - first, steps / stride, outputs), for the frames from `first` on. A row is one step of one frame.
 * offsets: (taps, 2), in frames and in steps. weights: (taps, inputs / 2, padded outputs, 2).
 * scales: (padded outputs,). biases: (bias_rows, padded outputs), with one row for all steps or a row for each.
 * added: NULL, or of the shape of y. */
KERNEL Status convolve(Count frames, Count steps, Count inputs, const int16_t *x, Count taps, const Count *offsets,
                       const int16_t *weights, const float *scales, Count bias_rows, const float *biases,
                       Count stride, Count rectified, const int16_t *added, Count first, Count outputs, int16_t *y) {
    Count y_steps = (steps + stride - 1) / stride, rows = (frames - first) * y_steps;
    Count padded = (outputs + COLUMNS - 1) / COLUMNS * COLUMNS;
    int16_t nothing[inputs];
    memset(nothing, 0, sizeof nothing);
    Count frame = first, step = 0;
    for (Count top = 0; top < rows; top += ROWS) {
        const int16_t *in[taps][ROWS];
        const float *bias[ROWS];
        Count frame_of[ROWS], step_of[ROWS];
        EACH(r, ROWS) {
            bias[r] = biases + (step < bias_rows ? step : 0) * padded;
            frame_of[r] = frame, step_of[r] = step * stride;
            if (++step == y_steps) step = 0, frame++;
        }
        for (Count k = 0; k < taps; k++)
            SIMD for (Count r = 0; r < ROWS; r++) {
                Count t = frame_of[r] + offsets[2 * k], s = step_of[r] + offsets[2 * k + 1];
                int there = (0 <= t) & (t < frames) & (0 <= s) & (s < steps);
                in[k][r] = there ? x + (t * steps + s) * inputs : nothing;
            }
        for (Count o = 0; o < outputs; o += 2 * WIDTH) {
            Sums sums[ROWS][2] = {0};
            for (Count k = 0; k < taps; k++)
                for (Count i = 0; i < inputs; i += 2) {
                    const int16_t *w = weights + (k * inputs + i) * padded + 2 * o;
                    EACH(r, ROWS) EACH(v, 2) accumulate(&sums[r][v], in[k][r] + i, w + 2 * v * WIDTH);
                }
            EACH(r, ROWS) EACH(v, 2) {
                Count column = o + v * WIDTH, used = outputs - column;
                if (top + r >= rows || used <= 0) continue;
                Vector value = __builtin_convertvector(TOTAL_OF(sums[r][v]), Vector);
                value = value * VECTOR(scales[column]) + VECTOR(bias[r][column]);
                if (rectified) value = at_least(value, 0);
                Count at = (top + r) * outputs + column;
                if (added) value += __builtin_convertvector(*(const Shorts *)(added + at), Vector);
                Shorts result = saturated(value), part = result;
                if (used >= WIDTH) *(Shorts *)(y + at) = result;
                else memcpy(y + at, &part, used * sizeof(int16_t));
            }
        }
    }
    return DONE;
}
