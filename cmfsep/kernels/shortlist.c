/* A few long multiplicative steps over every basis, to find the ones that each frame may need.
 *
 * Sixteen frames ride in the lanes of a vector. Both matrix products of a step are fused, so a basis is
 * read once for both, and a basis that all sixteen have abandoned is not read again.
 */

#include "simd.h"

enum { GROUP = 8 };   /* bases whose gains stay in registers together */
enum { LEVELS = 1024 }; /* of the histogram that finds the largest weights */

typedef struct {
    Lanes *weights; /* of the bases still alive, packed */
    int32_t *alive; /* their rows */
    Count count;
} Tile;

/* weights *= (bases . ratio)^4, and model = weights . bases. Spare slots of the last group hold zeros. */
INLINE void step(Tile *tile, const float *bases, Count bands, Lanes *restrict ratio, Lanes *restrict model) {
    for (Count i = tile->count; i % GROUP; i++) {
        tile->alive[i] = tile->alive[0];
        fill(tile->weights[i], 0);
    }
    memset(model, 0, bands * sizeof(Lanes));
    for (Count first = 0; first < tile->count; first += GROUP) {
        const float *rows[GROUP];
        Lanes *restrict weights = tile->weights + first;
        for (int i = 0; i < GROUP; i++) rows[i] = bases + tile->alive[first + i] * bands;
        EACH_VECTOR(l) {
            Vector gain[GROUP] = {{0}};
            for (Count f = 0; f < bands; f++)
                for (int i = 0; i < GROUP; i++) gain[i] += rows[i][f] * VECTOR(ratio[f][l]);
            for (int i = 0; i < GROUP; i++) {
                Vector square = gain[i] * gain[i];
                gain[i] = VECTOR(weights[i][l]) *= square * square;
            }
            for (Count f = 0; f < bands; f++) {
                Vector sum = VECTOR(model[f][l]);
                for (int i = 0; i < GROUP; i++) sum += rows[i][f] * gain[i];
                VECTOR(model[f][l]) = sum;
            }
        }
    }
}

/* Scale each frame's weights to sum to one. Drop the bases that every frame gives less than `neglect` of their
 * source's mean weight: measured against all sources, a quiet one would lose all of its bases at once. */
INLINE void prune(Tile *tile, Count bands, Lanes *model, Count sources, const int32_t (*spans)[2], float neglect) {
    Lanes scale = {0}, sums[sources];
    Count ends[sources], kept = 0;
    for (Count j = 0, i = 0; j < sources; ends[j++] = i) {
        Lanes sum = {0};
        for (; i < tile->count && tile->alive[i] < spans[j][1]; i++)
            EACH_VECTOR(l) VECTOR(sum[l]) += VECTOR(tile->weights[i][l]);
        EACH_LANE(l) scale[l] += sums[j][l] = sum[l];
    }
    EACH_LANE(l) scale[l] = 1 / (scale[l] + 1e-30f);
    for (Count f = 0; f < bands; f++) EACH_VECTOR(l) VECTOR(model[f][l]) *= VECTOR(scale[l]);
    for (Count j = 0, i = 0; j < sources; j++) {
        Lanes least;
        EACH_LANE(l) least[l] = neglect * sums[j][l] / (spans[j][1] - spans[j][0]);
        for (; i < ends[j]; i++) {
            float margin = -1;
            for (int l = 0; l < LANES; l++) margin = larger(margin, tile->weights[i][l] - least[l]);
            EACH_LANE(l) tile->weights[kept][l] = larger(tile->weights[i][l] * scale[l], 1e-15f); /* no denormals */
            tile->alive[kept] = tile->alive[i];
            kept += margin >= 0;
        }
    }
    tile->count = kept;
}

/* A positive float's leading bits are its logarithm: sixteen levels an octave, counted down from one. */
INLINE int level(float weight) {
    int32_t bits;
    memcpy(&bits, &weight, sizeof bits);
    int depth = (0x3F800000 >> 19) - (bits >> 19);
    return depth < 0 ? 0 : depth < LEVELS ? depth : LEVELS - 1;
}

/* Write out each frame's largest weights among tile entries first..last: whole levels, while they fit. */
INLINE void pick(const Tile *tile, Count first, Count last, Count frames, Count places, Count stride,
                 int32_t *chosen, float *shares) {
    int32_t counts[LEVELS][LANES] = {{0}}, deepest[LANES], spare[LANES], used[LANES] = {0};
    for (Count i = first; i < last; i++)
        for (int l = 0; l < LANES; l++) counts[level(tile->weights[i][l])][l]++;
    for (int l = 0; l < LANES; l++) {
        spare[l] = l < frames ? places : 0;
        for (deepest[l] = 0; deepest[l] < LEVELS - 1 && counts[deepest[l]][l] < spare[l]; deepest[l]++)
            spare[l] -= counts[deepest[l]][l];
    }
    for (Count i = first; i < last; i++)
        for (int l = 0; l < frames; l++) {
            int depth = level(tile->weights[i][l]);
            if (depth < deepest[l] || (depth == deepest[l] && spare[l]-- > 0)) {
                chosen[l * stride + used[l]] = tile->alive[i];
                shares[l * stride + used[l]++] = tile->weights[i][l];
            }
        }
}

/* bases: (rows, bands), each divided by its cost. target: (frames, bands), each frame summing to one.
 * Source j owns rows spans[j][0]..spans[j][1], in rising order,
 * and fills columns places[j]..places[j+1] of chosen and shares. */
KERNEL Status shortlist(Count frames, const float *target, int32_t *chosen, float *shares, const float *bases,
                      Count bands, Count sources, const int32_t (*spans)[2], const int32_t *places, Count steps,
                      float neglect) {
    Count rows = 0, stride = places[sources];
    for (Count j = 0; j < sources; j++) rows += spans[j][1] - spans[j][0];
    Lanes *memory = malloc((rows + GROUP + 3 * bands + 1) * sizeof(Lanes));
    Tile tile = {aligned(memory), malloc((rows + GROUP) * sizeof(int32_t)), 0};
    if (!memory || !tile.alive) return free(memory), free(tile.alive), NO_MEMORY;
    Lanes *wanted = tile.weights + rows + GROUP, *ratio = wanted + bands, *model = ratio + bands;
    float mean[bands];
    memset(mean, 0, sizeof mean);
    for (Count j = 0; j < sources; j++)
        for (Count k = spans[j][0]; k < spans[j][1]; k++) add_scaled(mean, 1.0f / rows, bases + k * bands, bands);

    for (Count t = 0; t < frames; t += LANES) {
        Count here = frames - t < LANES ? frames - t : LANES;
        for (Count f = 0; f < bands; f++) {
            for (int l = 0; l < LANES; l++) wanted[f][l] = target[(t + (l < here ? l : 0)) * bands + f];
            fill(model[f], mean[f]);
        }
        tile.count = 0;
        for (Count j = 0; j < sources; j++)
            for (Count k = spans[j][0]; k < spans[j][1]; k++, tile.count++) {
                tile.alive[tile.count] = k;
                fill(tile.weights[tile.count], 1.0f / rows);
            }
        for (Count s = 0; s < steps && tile.count; s++) {
            for (Count f = 0; f < bands; f++)
                EACH_VECTOR(l) VECTOR(ratio[f][l]) = VECTOR(wanted[f][l]) / (VECTOR(model[f][l]) + 1e-6f);
            step(&tile, bases, bands, ratio, model);
            prune(&tile, bands, model, sources, spans, neglect);
        }
        for (Count j = 0, first = 0, last = 0; j < sources; j++, first = last) {
            while (last < tile.count && tile.alive[last] < spans[j][1]) last++;
            Count at = t * stride + places[j];
            pick(&tile, first, last, here, places[j + 1] - places[j], stride, chosen + at, shares + at);
        }
    }
    free(memory), free(tile.alive);
    return DONE;
}
