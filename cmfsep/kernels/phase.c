/* Slide training waveforms into place, and fit the mixture's complex spectrum with them.
 *
 * A spectrum is (2, bins): its real parts, then its imaginary parts. atoms: (rows, 2, bins).
 */

#include "simd.h"

enum { BATCH = 4 }; /* atoms whose correlations stay in registers together */

/* The peak of the correlation, between samples: its height, and its place counted from the centre. */
INLINE float peak(const Lanes even, const Lanes odd, float *place) {
    float curve[2 * LANES], height = -FLT_MAX;
    int best = 0;
    for (int l = 0; l < LANES; l++) {
        curve[LANES - 1 - l] = even[l] - odd[l];
        curve[LANES - 1 + l] = even[l] + odd[l];
    }
    curve[2 * LANES - 1] = -FLT_MAX;
    for (int i = 0; i < 2 * LANES; i++) height = larger(height, curve[i]);
    for (int i = 0; i < 2 * LANES; i++) {
        int candidate = curve[i] == height ? i : 0;
        best = candidate > best ? candidate : best;
    }
    *place = best - (LANES - 1);
    if (best == 0 || best >= 2 * LANES - 2) return height;
    float slope = (curve[best + 1] - curve[best - 1]) / 2, bend = 2 * height - curve[best + 1] - curve[best - 1];
    float offset = slope / (bend + 1e-30f);
    *place += offset;
    return height + slope * offset / 2;
}

/* For each of a frame's atoms, the delay at which it best matches the target, and the match: a correlation
 * coefficient under the frame's emphasis. The delays tried are -15..15 steps; cosines and sines are
 * (bins, 16), for the steps 0..15. rows, delays, matches: (frames, places), with places a multiple of 4. */
KERNEL Status align(Count frames, const float *targets, const float *emphases, const int32_t *rows, float *delays,
                  float *matches, Count places, const float *atoms, Count bins, const Lanes *cosines,
                  const Lanes *sines) {
    for (Count t = 0; t < frames; t++) {
        const float *target = targets + t * 2 * bins, *emphasis = emphases + t * bins;
        float re[bins] ALIGNED, im[bins] ALIGNED, cross[BATCH][2][bins] ALIGNED, norms[BATCH];
        SIMD for (Count f = 0; f < bins; f++) re[f] = emphasis[f] * target[f], im[f] = emphasis[f] * target[bins + f];
        float energy = dot(re, target, bins) + dot(im, target + bins, bins);
        for (Count m = t * places; m < (t + 1) * places; m += BATCH) {
            for (int i = 0; i < BATCH; i++) {
                const float *a = atoms + rows[m + i] * 2 * bins, *b = a + bins;
                prefetch(atoms + rows[at_most(m + i + 2 * BATCH, frames * places - 1)] * 2 * bins, 2 * bins);
                float norm = 0, *restrict real = cross[i][0], *restrict imaginary = cross[i][1];
                for (Count f = 0; f < bins; f++) {
                    real[f] = a[f] * re[f] + b[f] * im[f];
                    imaginary[f] = b[f] * re[f] - a[f] * im[f];
                    norm += emphasis[f] * (a[f] * a[f] + b[f] * b[f]);
                }
                norms[i] = sqrtf(norm * energy) + 1e-30f;
            }
            Lanes even[BATCH], odd[BATCH];
            EACH_VECTOR(l) {
                Vector evens[BATCH] = {{0}}, odds[BATCH] = {{0}};
                for (Count f = 0; f < bins; f++)
                    for (int i = 0; i < BATCH; i++) {
                        evens[i] += cross[i][0][f] * VECTOR(cosines[f][l]);
                        odds[i] += cross[i][1][f] * VECTOR(sines[f][l]);
                    }
                for (int i = 0; i < BATCH; i++) VECTOR(even[i][l]) = evens[i], VECTOR(odd[i][l]) = odds[i];
            }
            for (int i = 0; i < BATCH; i++) matches[m + i] = peak(even[i], odd[i], delays + m + i) / norms[i];
        }
    }
    return DONE;
}

/* Solve (gram + diag(1 / variances)) x = right. `gram` holds its upper triangle, in rows of `stride`.
 * Gaussian elimination needs no pivoting on a positive definite matrix, and its rows vectorise. */
INLINE void solve(Count n, Count stride, const float *gram, const float *variances, const float *right,
                  float *restrict work, float *restrict x) {
    memcpy(work, gram, n * stride * sizeof(float));
    memcpy(x, right, n * sizeof(float));
    for (Count i = 0; i < n; i++) {
        float *restrict row = work + i * stride;
        /* The second term keeps float32 elimination stable when atoms repeat. */
        float ridge = 1 / (variances[i] + 1e-20f) + 1e-4f * gram[i * stride + i];
        row[i] = larger(row[i], 0) + ridge;
        for (Count k = i + 1; k < n; k++) {
            float factor = row[k] / row[i], *restrict other = work + k * stride;
            for (Count j = k / WIDTH * WIDTH; j < stride; j += WIDTH) VECTOR(other[j]) -= factor * VECTOR(row[j]);
            x[k] -= factor * x[i];
        }
    }
    for (Count i = n - 1; i >= 0; i--) {
        const float *row = work + i * stride;
        x[i] = (x[i] - dot(row + i + 1, x + i + 1, n - i - 1)) / row[i];
    }
}

/* The posterior mean of each source, given that the mixture is a sum of delayed atoms with Gaussian gains
 * of the given variances, plus noise of standard deviation 1 / whitening in each bin. After each solve but
 * the last, `focus` of the total variance moves to the atoms that were used.
 * rows, delays, variances, gains: (frames, sources, places), with places a multiple of 4.
 * A delay is a row of `ramps`, (delays, 2, bins). parts: (frames, sources, 2, bins). */
KERNEL Status project(Count frames, const float *mixture, const float *whitening, const int32_t *rows,
                    const int32_t *delays, const float *variances, float *gains, float *parts, Count sources,
                    Count places, const float *atoms, Count bins, const float *ramps, Count solves, float focus) {
    Count n = sources * places, size = 2 * bins, stride = (n + LANES - 1) / LANES * LANES;
    float *memory = calloc(2 * n * stride + n * size + LANES, sizeof(float));
    if (!memory) return NO_MEMORY;
    float *gram = aligned(memory), *work = gram + n * stride, *moved = work + n * stride;
    const float *pointers[n];
    for (Count i = 0; i < n; i++) pointers[i] = moved + i * size;

    for (Count t = 0; t < frames; t++, rows += n, delays += n, variances += n, gains += n) {
        const float *white = whitening + t * bins;
        float target[size], right[n], current[n], total = 0;
        SIMD for (Count f = 0; f < bins; f++) {
            target[f] = white[f] * mixture[t * size + f];
            target[bins + f] = white[f] * mixture[t * size + bins + f];
        }
        for (Count i = 0; i < n; i++) {
            const float *a = atoms + rows[i] * size, *b = a + bins, *c = ramps + delays[i] * size, *s = c + bins;
            float *restrict out = moved + i * size;
            if (t + 1 < frames) prefetch(atoms + rows[n + i] * size, size);
            SIMD for (Count f = 0; f < bins; f++) {
                out[f] = white[f] * (a[f] * c[f] - b[f] * s[f]);
                out[bins + f] = white[f] * (a[f] * s[f] + b[f] * c[f]);
            }
            total += current[i] = variances[i];
        }
        for (Count k = 0; k < n; k += 4) {
            dot4(pointers + k, target, size, right + k);
            for (Count i = 0; i < k + 4; i++) dot4(pointers + k, pointers[i], size, gram + i * stride + k);
        }
        for (Count s = 1;; s++) {
            solve(n, stride, gram, current, right, work, gains);
            if (s >= solves) break;
            float used = 1e-30f;
            for (Count i = 0; i < n; i++) used += larger(gains[i], 0) * gains[i];
            for (Count i = 0; i < n; i++)
                current[i] += focus * (total * (larger(gains[i], 0) * gains[i] / used) - current[i]);
        }
        for (Count j = 0; j < sources; j++) {
            float *part = parts + (t * sources + j) * size;
            memset(part, 0, size * sizeof(float));
            for (Count i = j * places; i < (j + 1) * places; i += 4) add_scaled4(part, gains + i, pointers + i, size);
            SIMD for (Count f = 0; f < bins; f++) part[f] /= white[f], part[bins + f] /= white[f];
        }
    }
    free(memory);
    return DONE;
}
