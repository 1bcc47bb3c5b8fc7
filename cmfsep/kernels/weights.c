/* Multiplicative steps on each frame's own short list of bases.
 *
 * bases: (rows, bands). target: (frames, bands). chosen, weights, costs: (frames, places).
 */

#include "simd.h"

/* The places still in use, padded to a multiple of four with a spare one whose weight is zero. */
typedef struct {
    const float **rows;
    float *weights, *costs;
    int32_t *places;
    Count count;
} Active;

INLINE void pad(Active *active, const float *bases) {
    for (Count i = active->count; i % 4; i++)
        active->rows[i] = bases, active->weights[i] = 0, active->costs[i] = 1;
}

INLINE void rebuild(const Active *active, float *model, Count bands) {
    memset(model, 0, bands * sizeof(float));
    for (Count i = 0; i < active->count; i += 4) {
        for (Count k = i + 8; k < at_most(i + 12, active->count); k++) prefetch(active->rows[k], bands);
        add_scaled4(model, active->weights + i, active->rows + i, bands);
    }
}

/* w *= (B . target/model / cost)^2, then rescaled so that cost . w is the target's sum, as at the optimum.
 * A weight that is falling and explains less than `least` is dropped. */
INLINE void kl_step(Active *active, const float *target, float total, float *model, Count bands, float least) {
    float ratio[bands] ALIGNED, spent = 0;
    SIMD for (Count f = 0; f < bands; f++) ratio[f] = target[f] / (model[f] + 1e-7f * total), model[f] = 0;
    /* The next model is built from a few bases at a time, while they are in the nearest cache. */
    for (Count first = 0; first < active->count; first += LANES) {
        Count last = at_most(first + LANES, (active->count + 3) / 4 * 4);
        Lanes gains = {0};
        for (Count i = first; i < last; i += 4) dot4(active->rows + i, ratio, bands, gains + i - first);
        SIMD for (Count i = first; i < last; i++) {
            float cost = active->costs[i], gain = gains[i - first] / cost, weight = active->weights[i] * gain * gain;
            active->weights[i] = weight * cost > (gain < 1 ? least : 0) ? weight : 0;
        }
        for (Count i = first; i < last; i += 4) add_scaled4(model, active->weights + i, active->rows + i, bands);
    }
    Count kept = 0;
    for (Count i = 0; i < active->count; i++) {
        spent += active->weights[i] * active->costs[i];
        active->rows[kept] = active->rows[i], active->places[kept] = active->places[i];
        active->weights[kept] = active->weights[i], active->costs[kept] = active->costs[i];
        kept += active->weights[i] > 0;
    }
    active->count = kept;
    float scale = total / (spent + 1e-7f * total);
    SIMD for (Count i = 0; i < kept; i++) active->weights[i] *= scale;
    SIMD for (Count f = 0; f < bands; f++) model[f] *= scale;
}

/* w *= B . target / (B . model + cost), where the cost is the sparsity penalty alone. */
INLINE void euclidean_step(Active *active, const float *target, const float *model, Count bands, float least) {
    for (Count i = 0; i < active->count; i += 4) {
        float want[4], have[4];
        dot4(active->rows + i, target, bands, want);
        dot4(active->rows + i, model, bands, have);
        for (int k = 0; k < 4; k++) {
            float weight = active->weights[i + k] * want[k] / (have[k] + active->costs[i + k] + 1e-30f);
            active->weights[i + k] = weight > 1e-6f * least ? weight : 0;
        }
    }
}

KERNEL Status refine(Count frames, const float *target, const int32_t *chosen, float *weights, const float *costs,
                   Count places, const float *bases, Count bands, Count steps, Count euclidean, float neglect) {
    const float *rows[places + 4];
    float values[places + 4], prices[places + 4], model[bands] ALIGNED;
    int32_t origins[places + 4];
    for (Count t = 0; t < frames; t++, target += bands, chosen += places, weights += places, costs += places) {
        Active active = {rows, values, prices, origins, 0};
        float total = 0;
        for (Count f = 0; f < bands; f++) total += target[f];
        for (Count m = 0; m < places; m++) {
            Count i = active.count;
            rows[i] = bases + chosen[m] * bands, values[i] = weights[m], prices[i] = costs[m], origins[i] = m;
            active.count += weights[m] > 0 && total > 1e-20f;
            weights[m] = 0;
        }
        for (Count s = 0; s < steps && active.count; s++) {
            pad(&active, bases);
            if (euclidean || !s) rebuild(&active, model, bands);
            if (euclidean) euclidean_step(&active, target, model, bands, neglect * total);
            else kl_step(&active, target, total, model, bands, neglect * total);
        }
        for (Count i = 0; i < active.count; i++) weights[origins[i]] = values[i];
    }
    return DONE;
}

/* model (frames, bands) += the weighted bases of columns first..last. */
KERNEL Status combine(Count frames, float *model, const int32_t *chosen, const float *weights, Count places,
                    Count first, Count last, const float *bases, Count bands) {
    const float *rows[places + 4];
    float values[places + 4];
    for (Count t = 0; t < frames; t++) {
        Count count = 0;
        for (Count m = t * places + first; m < t * places + last; m++)
            rows[count] = bases + chosen[m] * bands, values[count] = weights[m], count += weights[m] > 0;
        for (; count % 4; count++) rows[count] = bases, values[count] = 0;
        for (Count i = 0; i < count; i += 4) add_scaled4(model + t * bands, values + i, rows + i, bands);
    }
    return DONE;
}
