"""What the stems of one mixture should be, and checks that the references and the mixture belong together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cmfsep.audio.recording import Recording
from cmfsep.errors import CmfsepError
from cmfsep.scoring import metrics
from cmfsep.scoring.metrics import Floats
from cmfsep.scoring.signals import Sum, cached, chunks, likeness, products

ALONE_DB = 120.0  # If a source is this far above the rest of its mixture, the rest is only rounding error.


@dataclass(frozen=True)
class Truth:
    """Silent references are left out, as no score is defined against silence."""

    targets: dict[str, Recording]
    rest: list[Recording]  # These references have no stem, and only interfere.
    mixture: Recording | None

    @classmethod
    def of(
        cls,
        references: Mapping[str, Recording],
        parts: Mapping[str, Sequence[str]],
        mixture: Recording | None,
    ) -> "Truth":
        """`parts` names the references that sum to each target."""
        audible = _audible(references, mixture)
        targets = {}
        for source, names in parts.items():
            if own := [audible[name] for name in names if name in audible]:
                targets[source] = own[0] if len(own) == 1 else cached(Sum(own))
        used = [name for names in parts.values() for name in names]
        if not targets:
            raise CmfsepError(
                f"{references[used[0]].name}: is silent, and no score is defined against silence; "
                "expected the true source"
            )
        return cls(targets, [audio for name, audio in audible.items() if name not in used], mixture)

    @property
    def sources(self) -> list[Recording]:
        return [*self.targets.values(), *self.rest]

    @property
    def whole(self) -> Recording:
        return self.mixture or Sum(self.sources)

    def tmrs(self) -> Floats:
        """Each target's energy over that of the rest of the mixture, in dB."""
        own, rest = np.zeros((2, len(self.targets)))
        for chunk in chunks([*self.targets.values(), self.whole]):
            own += metrics.energy(chunk[:-1])
            rest += metrics.energy(chunk[-1] - chunk[:-1])
        return metrics.decibels(own, rest)

    def check_mixture(self, stems: Sequence[Recording]) -> None:
        """Refuse another take's mixture, over which any stem would be a great improvement."""
        if not self.mixture:
            return
        mixture, signals = self.mixture, [*self.sources, *stems]
        if likeness(products([mixture, *signals]))[0, 1:].max() > 0.01:
            return
        # A room may have delayed and coloured the sources. SDR allows for that, but is slower to compute.
        if any(_sdr(mixture, signal) > -12 for signal in signals):
            return
        raise CmfsepError(
            f"{mixture.name}: holds neither {signals[0].name} nor any other reference or stem; "
            "expected the mixture that was separated"
        )

    def check_one_run(self, stems: Mapping[str, Recording], catch_all: Recording) -> None:
        """Refuse a stem whose source the catch-all holds as well. One run gives out each source once."""
        count = len(self.sources)
        inner = products([*self.sources, *(stems[name] for name in self.targets), catch_all])
        # This is each target's gain in each stem, with the catch-all last. One run's gains sum to about 1.
        gains = _fit(inner[:count, :count], inner[:count, count:])[: len(self.targets)]
        totals = gains.sum(axis=1)
        twice = (totals > 1.4) & (gains[:, -1] > 0.5)
        # If no target's gains sum to 1, the references are just at another level than the stems.
        if twice.any() and abs(totals.min() - 1) < 0.2:
            raise CmfsepError(
                f"{stems[list(self.targets)[twice.argmax()]].name}: holds a source that {catch_all.name} "
                "holds too, so they are of two runs; remove the older one"
            )


def _fit(among: Floats, towards: Floats) -> Floats:
    """The gain of each reference in each signal, by least squares, from their inner products."""
    norms = np.sqrt(among.diagonal())[:, None]
    return np.asarray(np.linalg.lstsq(among / norms / norms.T, towards / norms)[0] / norms, np.float64)


def _sdr(estimate: Recording, reference: Recording) -> float:
    sdrs, _, _ = metrics.bss_eval(lambda: zip(chunks([estimate]), chunks([reference]), strict=True), [0])
    return float(sdrs[0])


def _audible(references: Mapping[str, Recording], mixture: Recording | None) -> dict[str, Recording]:
    """The references that sound, at the levels that they have in the mixture."""
    names, recordings = list(references), list(references.values())
    inner = products([*recordings, mixture] if mixture else recordings)
    kept = np.flatnonzero(inner.diagonal()[: len(names)])
    audible = {names[k]: recordings[k] for k in kept}
    among = inner[np.ix_(kept, kept)]
    _refuse_sum(list(audible.values()), among)
    gains = _gains(among, inner[kept, -1], inner[-1, -1]) if mixture and audible else None
    if gains is None:
        return audible
    return {
        name: cached(Sum([audible[name]], [gain])) for name, gain in zip(audible, gains, strict=True) if gain
    }


def _refuse_sum(references: Sequence[Recording], among: Floats) -> None:
    """A mixture that lies among its sources would count as interference, and as part of the catch-all."""
    for k, reference in enumerate(references):
        signs = np.where(np.arange(len(among)) == k, -1, 1)
        difference = signs @ among @ signs  # This is the energy of the others' sum less this reference.
        # The quietest one sets the scale, or a copy of a loud source beside a faint one would pass for a sum.
        if len(among) > 2 and difference < 1e-3 * among.diagonal().min():
            raise CmfsepError(
                f"{reference.name}: is the sum of the other references; give it as the mixture, or move it"
            )


def _gains(among: Floats, towards: Floats, energy: float) -> Floats | None:
    """The gains that fit the references to the mixture, or None if they fit about as well without.

    Sets often keep their sources as recorded, or scale only the mixture to keep it from clipping. Gains
    that explain next to nothing, as when a room has delayed the sources, are chance.
    """
    gains = _fit(among, towards[:, None])[:, 0]
    plain_residual = energy - 2 * towards.sum() + among.sum()
    fitted_residual = energy - gains @ towards
    is_better = 1.25 * fitted_residual + 1e-6 * energy < plain_residual
    is_beyond_chance = fitted_residual < 0.9 * energy
    return gains if is_better and is_beyond_chance else None
