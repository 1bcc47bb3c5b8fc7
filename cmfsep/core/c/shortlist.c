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
    long count;
} Tile;

/* weights *= (bases . ratio)^4, and model = weights . bases. Spare slots of the last group hold zeros. */
INLINE void step(Tile *tile, const float *bases, long bands, Lanes *restrict ratio, Lanes *restrict model) {
    for (long i = tile->count; i % GROUP; i++) {
        tile->alive[i] = tile->alive[0];
        EACH_LANE(l) tile->weights[i][l] = 0;
    }
    memset(model, 0, bands * sizeof(Lanes));
    for (long first = 0; first < tile->count; first += GROUP) {
        const float *rows[GROUP];
        Lanes gain[GROUP] = {{0}}, *restrict weights = tile->weights + first;
        for (int i = 0; i < GROUP; i++) rows[i] = bases + tile->alive[first + i] * bands;
        for (long f = 0; f < bands; f++)
#pragma GCC unroll 8
            for (int i = 0; i < GROUP; i++) EACH_LANE(l) gain[i][l] += rows[i][f] * ratio[f][l];
#pragma GCC unroll 8
        for (int i = 0; i < GROUP; i++) EACH_LANE(l) {
            float square = gain[i][l] * gain[i][l];
            weights[i][l] = gain[i][l] = weights[i][l] * square * square;
        }
        for (long f = 0; f < bands; f++) EACH_LANE(l) {
            float sum = model[f][l];
#pragma GCC unroll 8
            for (int i = 0; i < GROUP; i++) sum += rows[i][f] * gain[i][l];
            model[f][l] = sum;
        }
    }
}

/* Scale each frame's weights to sum to one. Drop the bases that every frame gives less than `neglect` of their
 * source's mean weight: measured against all sources, a quiet one would lose all of its bases at once. */
INLINE void prune(Tile *tile, long bands, Lanes *model, long sources, const int32_t *starts, float neglect) {
    Lanes scale = {0}, sums[sources];
    long ends[sources], kept = 0;
    for (long j = 0, i = 0; j < sources; ends[j++] = i) {
        Lanes sum = {0};
        for (; i < tile->count && tile->alive[i] < starts[j + 1]; i++) EACH_LANE(l) sum[l] += tile->weights[i][l];
        EACH_LANE(l) scale[l] += sums[j][l] = sum[l];
    }
    EACH_LANE(l) scale[l] = 1 / (scale[l] + 1e-30f);
    for (long f = 0; f < bands; f++) EACH_LANE(l) model[f][l] *= scale[l];
    for (long j = 0, i = 0; j < sources; j++) {
        Lanes least;
        EACH_LANE(l) least[l] = neglect * sums[j][l] / (starts[j + 1] - starts[j]);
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
INLINE void pick(const Tile *tile, long first, long last, long frames, long places, long stride,
                 int32_t *chosen, float *shares) {
    int32_t counts[LEVELS][LANES] = {{0}}, deepest[LANES], spare[LANES], used[LANES] = {0};
    for (long i = first; i < last; i++)
        for (int l = 0; l < LANES; l++) counts[level(tile->weights[i][l])][l]++;
    for (int l = 0; l < LANES; l++) {
        spare[l] = l < frames ? places : 0;
        for (deepest[l] = 0; deepest[l] < LEVELS - 1 && counts[deepest[l]][l] < spare[l]; deepest[l]++)
            spare[l] -= counts[deepest[l]][l];
    }
    for (long i = first; i < last; i++)
        for (int l = 0; l < frames; l++) {
            int depth = level(tile->weights[i][l]);
            if (depth < deepest[l] || (depth == deepest[l] && spare[l]-- > 0)) {
                chosen[l * stride + used[l]] = tile->alive[i];
                shares[l * stride + used[l]++] = tile->weights[i][l];
            }
        }
}

/* bases: (rows, bands), each divided by its cost. target: (frames, bands), each frame summing to one.
 * Source j owns rows starts[j]..starts[j+1] and fills columns places[j]..places[j+1] of chosen and shares.
 * Returns the multiplications done, or -1 without memory. */
KERNEL long shortlist(long frames, const float *target, int32_t *chosen, float *shares, const float *bases,
                      long bands, long sources, const int32_t *starts, const int32_t *places, long steps,
                      float neglect) {
    long rows = starts[sources] - starts[0], stride = places[sources], work = 0;
    Lanes *memory = aligned_alloc(sizeof(Lanes), (rows + GROUP + 3 * bands) * sizeof(Lanes));
    Tile tile = {memory, malloc((rows + GROUP) * sizeof(int32_t)), 0};
    if (!memory || !tile.alive) return free(memory), free(tile.alive), -1;
    Lanes *wanted = memory + rows + GROUP, *ratio = wanted + bands, *model = ratio + bands;
    float mean[bands];
    memset(mean, 0, sizeof mean);
    for (long k = starts[0]; k < starts[sources]; k++) add_scaled(mean, 1.0f / rows, bases + k * bands, bands);

    for (long t = 0; t < frames; t += LANES) {
        long here = frames - t < LANES ? frames - t : LANES;
        for (long f = 0; f < bands; f++)
            for (int l = 0; l < LANES; l++) {
                wanted[f][l] = target[(t + (l < here ? l : 0)) * bands + f];
                model[f][l] = mean[f];
            }
        for (tile.count = 0; tile.count < rows; tile.count++) {
            tile.alive[tile.count] = starts[0] + tile.count;
            EACH_LANE(l) tile.weights[tile.count][l] = 1.0f / rows;
        }
        for (long s = 0; s < steps && tile.count; s++) {
            for (long f = 0; f < bands; f++) EACH_LANE(l) ratio[f][l] = wanted[f][l] / (model[f][l] + 1e-6f);
            work += 2 * tile.count * bands * here;
            step(&tile, bases, bands, ratio, model);
            prune(&tile, bands, model, sources, starts, neglect);
        }
        for (long j = 0, first = 0, last = 0; j < sources; j++, first = last) {
            while (last < tile.count && tile.alive[last] < starts[j + 1]) last++;
            long at = t * stride + places[j];
            pick(&tile, first, last, here, places[j + 1] - places[j], stride, chosen + at, shares + at);
        }
    }
    free(memory), free(tile.alive);
    return work;
}
