"""How wrong an estimate of speech is, with gradients: as a waveform, and as a listener would hear it."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cmfsep.dsp.stft import Stft
from fitting.corpus import RATE

# The loudness model follows ITU-T P.862, as do Martín-Doñas and others (2018).
HEARING = Stft(512, overlap=2)
BARK_BANDS = 48
LISTENING_POWER = 1.5e7  # of speech between 350 and 3250 Hz, where the threshold of hearing is about one
LOUDNESS_EXPONENT = 0.23


def synthesised(spectra: Tensor, stft: Stft) -> Tensor:
    """(examples, frames, bins) -> (examples, samples), as `Stft.synthesise`."""
    frames = torch.fft.irfft(spectra, stft.size, norm="ortho") * torch.from_numpy(stft.dual_window)
    hops, count = frames.unflatten(2, (stft.overlap, stft.hop)).unbind(2), spectra.shape[1] - stft.overlap + 1
    return sum(hop[:, stft.overlap - 1 - n :][:, :count] for n, hop in enumerate(hops)).flatten(1)


def error_db(estimate: Tensor, truth: Tensor, floor: Tensor | float) -> Tensor:
    """(examples,). floor: a power of error under which nothing more is gained."""
    return 10 * torch.log10((estimate - truth).square().mean(dim=1) + floor)


def _bark_bands() -> tuple[Tensor, Tensor, Tensor]:
    """(bins, bands) to pool powers into densities; each band's threshold of hearing; the bins of speech."""
    khz = np.arange(HEARING.bins) * RATE / HEARING.size / 1000
    barks = 13 * np.arctan(0.76 * khz) + 3.5 * np.arctan((khz / 7.5) ** 2)
    middles, width = np.linspace(0.7, barks[-1], BARK_BANDS, retstep=True)
    pooling = np.maximum(1 - np.abs(barks[:, None] - middles) / width, 0) / width
    threshold_db = 3.64 * np.interp(middles, barks, khz) ** -0.8 - 5  # Terhardt's, without the dip at 3 kHz
    tables = pooling, 10 ** (threshold_db / 10), (khz > 0.35) & (khz < 3.25)
    return tuple(torch.tensor(table, dtype=torch.float32) for table in tables)


_POOLING, _THRESHOLD, _SPEECH_BINS = _bark_bands()


def disturbance(estimate: Tensor, truth: Tensor, heard: Tensor) -> Tensor:
    """(examples,): about the points that PESQ would take off. A sound that is added costs more than one lost.

    heard: the mixture, which sets the volume if the truth is nearly silent.
    """
    powers, true_powers, heard_powers = (_powers(audio) for audio in (estimate, truth, heard))
    level = ((true_powers + 0.03 * heard_powers) @ _SPEECH_BINS).mean(dim=1) + 1e-6
    found, wanted = (
        each @ _POOLING * (LISTENING_POWER / level)[:, None, None] for each in (powers, true_powers)
    )
    loudness, true_loudness = _loudness(found), _loudness(wanted)
    audible = functional.relu(
        (loudness - true_loudness).abs() - 0.25 * torch.minimum(loudness, true_loudness)
    )
    added = ((found + 50) / (wanted + 50)) ** 1.2
    added = added.clip(max=12) * torch.sigmoid(3 * (added.detach() - 3))
    by_frame = 1.15 * (audible.square().mean(dim=2) + 1e-6).sqrt(), 0.36 * (audible * added).mean(dim=2)
    return sum(_over_time(each.clip(max=4)) for each in by_frame)


def _powers(audio: Tensor) -> Tensor:
    spectra = torch.fft.rfft(audio.unfold(1, HEARING.size, HEARING.hop) * torch.hann_window(HEARING.size))
    return spectra.real.square() + spectra.imag.square()


def _loudness(densities: Tensor) -> Tensor:
    """In sones, by Zwicker's law."""
    above = (0.5 + 0.5 * densities / _THRESHOLD) ** LOUDNESS_EXPONENT - 1
    return 0.187 * (2 * _THRESHOLD) ** LOUDNESS_EXPONENT * above.clip(0)


def _over_time(by_frame: Tensor) -> Tensor:
    """A listener judges a syllable by its worst frames, and an utterance by all of its syllables."""
    syllables = (by_frame.unfold(1, 20, 10) ** 4).mean(dim=2) + 1e-8
    return syllables.sqrt().mean(dim=1).sqrt()
