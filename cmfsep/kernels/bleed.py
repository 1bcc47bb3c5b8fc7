"""bleed.c: a filter from one talker's voice to another microphone, and the gains on what it leaves.

Arrays are (frames, bins), unless they are said not to be.
"""

import numpy as np

from cmfsep.arrays import Complex, Indices, Real
from cmfsep.kernels.library import call, complexes, indices, reals

TAPS = 9


def cancel_bleed(
    voice: Complex,
    level: Real,
    target: Complex,
    noise: Real,
    doubt: Real,
    *,
    block: int,
    keep: Real,
    always: float,
    ridge: Real,
    lead: int,
) -> None:
    """Subtract from the target what the voice predicts of it, and add that prediction's variance to `doubt`.

    level: (bins,), the expected gain in power. noise: the power of all else in the target.
    keep: (blocks,), the weight that each `block` of frames and the one before it have in each other's fit.
        It multiplies up over longer distances, and `always` is added to it.
    ridge: (TAPS,), the precision of each tap's prior, oldest first. The last `lead` taps look ahead.
    """
    shape = frames, bins = voice.shape
    if not 0 <= lead < TAPS or ridge.min() <= 0:
        raise ValueError(f"a kernel was given a filter that it cannot fit, with {lead} taps ahead")
    starts = np.arange(0, frames, block)
    # The kernel skips a block in which no tap reaches a nonzero frame of the voice.
    nonzero_frames = complexes(voice, *shape).view(np.uint64).max(axis=1) > 0
    reached = np.convolve(nonzero_frames, np.ones(TAPS))
    heard = np.add.reduceat(reached[lead : lead + frames], starts).astype(np.float32)
    cells = voice, reals(level, bins), complexes(target, *shape), reals(noise, *shape)
    memory = block, heard, reals(keep, len(starts)), float(always)
    call("cancel_bleed", *shape, *cells, *memory, lead, reals(ridge, TAPS), reals(doubt, *shape))


def keep_voice(rest: Complex, missed: Real, speaking: Real, echo: float) -> tuple[Complex, Real]:
    """The rest under a Wiener gain where `speaking`, (frames,), and its power with the room's decay added.

    echo: the share of a frame's power that lingers into the next.
    """
    shape = rest.shape
    voice = np.empty(shape, np.complex64)
    reverberation = np.empty(shape, np.float32)
    given = complexes(rest, *shape), reals(missed, *shape), reals(speaking, shape[0])
    call("keep_voice", *shape, *given, float(echo), voice, reverberation)
    return voice, reverberation


def gate_bleed(
    spectrum: Complex,
    rest: Complex,
    missed: Real,
    treble: Real,
    shut: Real,
    tone: Real,
    hiss: Complex,
    rows: Indices,
) -> None:
    """Turn the spectrum, in place, into what must be subtracted to leave the gated rest over room tone.

    rest, missed: (frames, the low bins), what the filter left, and the power of the bleed in that.
    treble, shut: (frames,), the gain above those bins, and how far to shut. tone: (bins,).
    hiss: (any number, bins), of which each frame is filled from its entry in `rows`.
    """
    frames, bins = spectrum.shape
    low = min(rest.shape[1], bins)
    cells = complexes(spectrum, frames, bins), complexes(rest, frames, low), reals(missed, frames, low)
    filler = reals(tone, bins), complexes(hiss, len(hiss), bins), indices(rows, frames, below=len(hiss))
    call("gate_bleed", frames, bins, low, *cells, reals(treble, frames), reals(shut, frames), *filler)
