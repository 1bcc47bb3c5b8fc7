"""From stems and turns to the lines of a transcript."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cmfsep.arguments import check_callback, check_flag, check_type
from cmfsep.audio.recording import ArrayRecording, Block, BlockReader, Recording, check_spectrum_rate
from cmfsep.errors import CmfsepError, first_of
from cmfsep.lines import Cue, Line, Word, make_cues
from cmfsep.progress import Progress, no_progress
from cmfsep.recogniser import Recogniser
from cmfsep.recogniser.coverage import missed_speech
from cmfsep.recogniser.windows import Span, Window, one_channel, pack, speech_spans
from cmfsep.settings import RECOGNISER
from cmfsep.stems import OTHER
from cmfsep.turns import Turn, checked_labels

# So many windows are heard together, which shares the reading of the model's weights.
BATCH_WINDOWS = 4
# This much speech shows its language. Someone who says less is taken to speak as the others do.
LANGUAGE_SECONDS = 8
# The recogniser hears each stem with the others at this share of their amplitude.
LEAK = np.float32(0.025)
# A message lists at most so many stretches that got no words.
MAX_LISTED = 5


class Heard(NamedTuple):
    """words: each talker's, on the recording's clock. missed: the speech that got none."""

    words: dict[str, list[Word]]
    missed: list[Turn]

    def shifted(self, seconds: float) -> "Heard":
        words = {
            name: [Word(a + seconds, b + seconds, text) for a, b, text in own]
            for name, own in self.words.items()
        }
        return Heard(words, [Turn(start + seconds, end + seconds, name) for start, end, name in self.missed])

    @property
    def note(self) -> str | None:
        if not self.missed:
            return None
        places = [f"{name} at {start:.0f}-{end:.0f} s" for start, end, name in self.missed]
        return f"the recogniser found no words for the speech of {first_of(places, MAX_LISTED)}; listen there"


def cues_of(words: Mapping[str, Sequence[Word]]) -> list[Cue]:
    """Everyone's, in order of time."""
    return sorted(
        (cue for name, own in words.items() for cue in make_cues(name, own)), key=lambda cue: cue.line.start
    )


def transcribe(
    stems: Mapping[str, ArrayLike],
    rate: int,
    *,
    turns: Sequence[Turn] | None = None,
    recogniser: Recogniser | str | Path = RECOGNISER,
    language: str | None = None,
    words: bool = False,
    progress: Progress = no_progress,
) -> list[Line]:
    """Return who said what, in order of time, from the stems that `separate` gave. Needs the asr extra.

    turns: where to listen to each. By default, wherever a stem but "other" holds speech.
    recogniser: one that is loaded already, or a Hugging Face name or a folder.
    language: a code such as "it". By default each talker's is found.
    words: return a line for each word, and not for each subtitle.
    """
    check_type("stems", stems, Mapping, "a dict of audio by name")
    check_callback("progress", progress)
    check_flag("words", words)
    recordings = {name: ArrayRecording(audio, rate, name) for name, audio in stems.items()}
    for recording in recordings.values():
        check_spectrum_rate(recording.name, recording.rate)
    if len({(each.length, each.channels) for each in recordings.values()}) > 1:
        raise CmfsepError("the stems differ in length or channels; expected those of one recording")
    talkers = [name for name in recordings if name != OTHER or len(recordings) == 1]
    if turns is not None:
        turns = checked_labels(
            turns, max((each.length / each.rate for each in recordings.values()), default=0)
        )
        if unknown := {turn.name for turn in turns} - recordings.keys():
            raise CmfsepError(f"turns has the name {min(unknown)!r}; expected those of the stems")
        talkers = list(dict.fromkeys(turn.name for turn in turns))
    if isinstance(recogniser, str | Path):
        recogniser = Recogniser(recogniser, language=language)
    elif language is not None:
        raise CmfsepError("language has no effect on a recogniser that is loaded already; give it to that")
    check_type("recogniser", recogniser, Recogniser, "a Recogniser, or the name of a model")
    heard = hear_stems(recordings, talkers, turns or (), recogniser, progress)
    if heard.note:
        logging.getLogger("cmfsep").warning("%s", heard.note)
    cues = cues_of(heard.words)
    if words:
        return sorted(
            Line(start, end, cue.line.talker, text.strip()) for cue in cues for start, end, text in cue.words
        )
    return [cue.line for cue in cues]


def hear_stems(
    stems: Mapping[str, Recording],
    talkers: Sequence[str],
    turns: Sequence[Turn],
    recogniser: Recogniser,
    progress: Progress,
) -> Heard:
    """The speech detector finds the turns of a talker who has none."""
    spans = {
        name: [turn[:2] for turn in turns if turn.name == name] or speech_spans(stems[name])
        for name in talkers
    }
    seconds = {name: sum(end - start for start, end in own) for name, own in spans.items() if own}
    result, usual, done = Heard({name: [] for name in seconds}, []), None, 0.0
    for name in sorted(seconds, key=lambda name: -seconds[name]):
        language, heard = None if seconds[name] > LANGUAGE_SECONDS else usual, 0.0
        windows = pack(one_channel(_Softened(stems, name, spans[name]), recogniser.rate), spans[name])
        while batch := list(islice(windows, BATCH_WINDOWS)):
            found, language = recogniser.hear([window.audio for window in batch], language)
            for window, words in zip(batch, found, strict=True):
                result.words[name] += _on_the_recordings_clock(words, window)
                gaps = [Word(*gap, "") for gap in missed_speech(words, window.audio, recogniser.rate)]
                result.missed.extend(
                    Turn(gap.start, gap.end, name) for gap in _on_the_recordings_clock(gaps, window)
                )
                heard += len(window.audio) / recogniser.rate
            progress((done + min(heard, seconds[name])) / (sum(seconds.values()) or 1))
        usual, done = usual or language, done + seconds[name]
    progress(1)
    result.missed.sort()
    return result


class _Softened:
    """A stem with a little of the rest. Recognisers mind that less than the holes which separating leaves.

    Only within its turns, or in a pause the others' words would be heard.
    """

    def __init__(self, stems: Mapping[str, Recording], name: str, turns: Sequence[Span]) -> None:
        self._own, self._rest = stems[name], [stem for key, stem in stems.items() if key != name]
        self.name, self.rate = self._own.name, self._own.rate
        self.channels, self.length = self._own.channels, self._own.length
        self._edges = np.sort(turns, axis=0).T * self.rate

    def blocks(self) -> Iterator[Block]:
        readers, done = [BlockReader(stem.blocks(), self.channels) for stem in self._rest], 0
        for block in self._own.blocks():
            begun, ended = (np.searchsorted(x, np.arange(done, done + len(block))) for x in self._edges)
            yield block + LEAK * (begun > ended)[:, None] * sum(x.take(len(block)) for x in readers)
            done += len(block)


def _on_the_recordings_clock(words: Iterable[Word], window: Window) -> Iterator[Word]:
    """A word may take in the pause before or after it, so it goes to the piece that holds most of it."""
    starts, ends, _ = np.transpose(window.pieces)
    for word in words:
        first, last, origin = window.pieces[
            np.argmax(np.minimum(ends, word.end) - np.maximum(starts, word.start))
        ]
        start, end = (float(origin + min(max(time, first), last) - first) for time in word[:2])
        yield Word(start, end, word.text)
