/* The forward-backward pass of a hidden Markov model. */

#include "simd.h"

INLINE void normalise(float *values, Count n) {
    float sum = 0;
    for (Count i = 0; i < n; i++) sum += values[i];
    for (Count i = 0; i < n; i++) values[i] /= sum;
}

/* likelihoods, chances: (frames, states). transitions: (from, to). All are positive. work: (2, states). */
KERNEL Status forward_backward(Count frames, Count states, const float *likelihoods, const float *transitions,
                               float *chances, float *work) {
    for (Count t = 0; t < frames; t++) {
        float *now = chances + t * states;
        for (Count s = 0; s < states; s++) now[s] = t == 0;
        for (Count s = 0; t && s < states; s++) add_scaled(now, now[s - states], transitions + s * states, states);
        for (Count s = 0; s < states; s++) now[s] *= likelihoods[t * states + s];
        normalise(now, states);
    }
    float *future = work, *weighed = work + states;
    for (Count s = 0; s < states; s++) future[s] = 1;
    for (Count t = frames - 1; t >= 0; t--) {
        float *now = chances + t * states;
        for (Count s = 0; s < states; s++) now[s] *= future[s], weighed[s] = future[s] * likelihoods[t * states + s];
        normalise(now, states);
        normalise(weighed, states);
        for (Count s = 0; s < states; s++) future[s] = dot(transitions + s * states, weighed, states);
    }
    return DONE;
}
