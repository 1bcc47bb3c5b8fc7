/* A few long multiplicative steps over every basis, to find the ones that each frame may need.
 *
 * Sixteen frames ride in the lanes of a vector. A basis that all sixteen have abandoned is not read again.
 */

#include "simd.h"

enum { GROUP = 8 };   /* bases whose gains stay in registers together */
enum { LEVELS = 1024 }; /* among which the largest weights are sought, by bisection */

typedef struct {
    Lanes *weights; /* of the bases still alive, packed */
    int32_t *alive; /* their rows */
    Count count;
} Tile;

/* The bases of a group. Spare slots of the last one get no weight. */
INLINE void group(Tile *tile, Count first, const float *bases, Count bands, const float *rows[GROUP]) {
    for (Count i = first; i < first + GROUP; i++) {
        if (i >= tile->count) fill(tile->weights[i], 0);
        rows[i - first] = bases + tile->alive[i < tile->count ? i : 0] * bands;
        if (i + 2 * GROUP < tile->count) prefetch(bases + tile->alive[i + 2 * GROUP] * bands, bands);
    }
}

/* weights *= (bases . ratio)^4 */
INLINE void step(Tile *tile, const float *bases, Count bands, const Lanes *restrict ratio) {
    for (Count first = 0; first < tile->count; first += GROUP) {
        const float *rows[GROUP];
        group(tile, first, bases, bands, rows);
        EACH_VECTOR(l) {
            Vector gain[GROUP] = {{0}};
            for (Count f = 0; f < bands; f++)
                for (int i = 0; i < GROUP; i++) gain[i] += rows[i][f] * VECTOR(ratio[f][l]);
            for (int i = 0; i < GROUP; i++) {
                Vector square = gain[i] * gain[i];
                VECTOR(tile->weights[first + i][l]) *= square * square;
            }
        }
    }
}

/* model = weights . bases */
INLINE void rebuild(Tile *tile, const float *bases, Count bands, Lanes *restrict model) {
    memset(model, 0, bands * sizeof(Lanes));
    for (Count first = 0; first < tile->count; first += GROUP) {
        const float *rows[GROUP];
        group(tile, first, bases, bands, rows);
        EACH_VECTOR(l) {
            Vector weights[GROUP];
            for (int i = 0; i < GROUP; i++) weights[i] = VECTOR(tile->weights[first + i][l]);
            for (Count f = 0; f < bands; f++) {
                Vector sum = VECTOR(model[f][l]);
                for (int i = 0; i < GROUP; i++) sum += rows[i][f] * weights[i];
                VECTOR(model[f][l]) = sum;
            }
        }
    }
}

/* Scale each frame's weights to sum to one. Drop the bases that every frame gives less than `neglect` of their
 * source's mean weight: measured against all sources, a quiet one would lose all of its bases at once.
 * Bases that are few or alike are all near their mean, so an eighth of the largest weight bounds that. */
INLINE void prune(Tile *tile, Count sources, const int32_t (*spans)[2], float neglect) {
    Lanes scale = {0}, floors[sources];
    Count ends[sources], kept = 0;
    for (Count j = 0, i = 0; j < sources; ends[j++] = i) {
        Lanes sum = {0}, most = {0};
        for (; i < tile->count && tile->alive[i] < spans[j][1]; i++)
            EACH_VECTOR(l) {
                VECTOR(sum[l]) += VECTOR(tile->weights[i][l]);
                VECTOR(most[l]) = __builtin_elementwise_max(VECTOR(most[l]), VECTOR(tile->weights[i][l]));
            }
        EACH_LANE(l) scale[l] += sum[l];
        EACH_LANE(l) floors[j][l] = neglect * fminf(sum[l] / (spans[j][1] - spans[j][0]), most[l] / 8);
    }
    EACH_LANE(l) scale[l] = 1 / (scale[l] + 1e-30f);
    for (Count j = 0, i = 0; j < sources; j++) {
        for (; i < ends[j]; i++) {
            float margin = -1;
            for (int l = 0; l < LANES; l++) margin = larger(margin, tile->weights[i][l] - floors[j][l]);
            EACH_LANE(l) tile->weights[kept][l] = larger(tile->weights[i][l] * scale[l], 1e-15f); /* no denormals */
            tile->alive[kept] = tile->alive[i];
            kept += margin >= 0;
        }
    }
    tile->count = kept;
}

/* A positive float's leading bits are its logarithm: sixteen levels an octave, counted down from one. */
INLINE float at_level(int32_t depth) {
    union { int32_t bits; float value; } level = {0x3F800000 - (depth << 19)};
    return level.value;
}

/* Write out each frame's largest weights among tile entries first..last: whole levels, while they fit. */
INLINE void pick(const Tile *tile, Count first, Count last, Count frames, Count places, Count stride,
                 int32_t *chosen, float *shares) {
    int32_t depths[LANES] = {0}, above[LANES] = {0}, used[LANES] = {0};
    Lanes least, next;
    for (int32_t jump = LEVELS / 2; jump; jump /= 2) {
        Lanes counts = {0};
        EACH_LANE(l) least[l] = at_level(depths[l] + jump);
        for (Count i = first; i < last; i++) 
            EACH_VECTOR(l) VECTOR(counts[l]) -= __builtin_convertvector(VECTOR(tile->weights[i][l]) >= VECTOR(least[l]), Vector);
        EACH_LANE(l) if (counts[l] <= places) depths[l] += jump, above[l] = counts[l];
    }
    EACH_LANE(l) least[l] = depths[l] ? at_level(depths[l]) : FLT_MAX, next[l] = at_level(depths[l] + 1);
    for (Count i = first; i < last; i++) {
        uint32_t wanted = 0;
        for (int l = 0; l < LANES; l++) wanted |= (uint32_t)(tile->weights[i][l] >= next[l]) << l;
        for (wanted &= (1 << frames) - 1; wanted; wanted &= wanted - 1) {
            int l = __builtin_ctz(wanted);
            if (tile->weights[i][l] < least[l] && above[l]++ >= places) continue;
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
            step(&tile, bases, bands, ratio);
            prune(&tile, sources, spans, neglect);
            if (s + 1 < steps) rebuild(&tile, bases, bands, model);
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
