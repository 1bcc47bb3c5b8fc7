"""From stems and turns to the lines of a transcript."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, islice, pairwise
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from cmfsep.arguments import check_callback, check_type
from cmfsep.audio.recording import ArrayRecording, Block, BlockReader, Recording, check_spectrum_rate
from cmfsep.errors import CmfsepError
from cmfsep.progress import Progress, no_progress
from cmfsep.recogniser import Recogniser
from cmfsep.recogniser.windows import Span, Window, one_channel, pack, speech_spans
from cmfsep.recogniser.words import Word
from cmfsep.settings import RECOGNISER
from cmfsep.stems import OTHER
from cmfsep.transcription.formats import SENTENCE_ENDS, Line, room_for
from cmfsep.turns import Turn, checked_labels

BATCH = 4  # windows that are heard together, which shares the reading of the model's weights
ENOUGH = 8  # seconds of speech that show its language. Who says less is taken to speak as the others do.
LEAK = np.float32(0.05)  # of the other stems, that the recogniser hears with each
LONGEST, SHORTEST = 7.0, 1.0  # seconds that a subtitle is shown


def transcribe(
    stems: Mapping[str, ArrayLike],
    rate: int,
    *,
    turns: Sequence[Turn] | None = None,
    recogniser: Recogniser | str | Path = RECOGNISER,
    language: str | None = None,
    progress: Progress = no_progress,
) -> list[Line]:
    """Return who said what, in order of time, from the stems that `separate` gave. Needs the asr extra.

    turns: where to listen to each. By default, wherever a stem but "other" holds speech.
    recogniser: one that is loaded already, or a Hugging Face name or a folder.
    language: a code such as "it". By default each talker's is found.
    """
    check_type("stems", stems, Mapping, "a dict of audio by name")
    check_callback("progress", progress)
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
    return hear_stems(recordings, talkers, turns or (), recogniser, progress)


def hear_stems(
    stems: Mapping[str, Recording],
    talkers: Sequence[str],
    turns: Sequence[Turn],
    recogniser: Recogniser,
    progress: Progress,
) -> list[Line]:
    """The speech detector finds the turns of a talker who has none."""
    spans = {
        name: [turn[:2] for turn in turns if turn.name == name] or speech_spans(stems[name])
        for name in talkers
    }
    seconds = {name: sum(end - start for start, end in own) for name, own in spans.items() if own}
    lines, usual, done = list[Line](), None, 0.0
    for name in sorted(seconds, key=lambda name: -seconds[name]):
        language, heard = None if seconds[name] > ENOUGH else usual, 0.0
        windows = pack(one_channel(_Softened(stems, name, spans[name]), recogniser.rate), spans[name])
        while batch := list(islice(windows, BATCH)):
            found, language = recogniser.hear([window.audio for window in batch], language)
            for window, words in zip(batch, found, strict=True):
                lines += _lines(name, words, window)
                heard += len(window.audio) / recogniser.rate
            progress((done + min(heard, seconds[name])) / (sum(seconds.values()) or 1))
        usual, done = usual or language, done + seconds[name]
    progress(1)
    return sorted(lines)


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


def _lines(talker: str, words: Iterable[Word], window: Window) -> Iterator[Line]:
    """On the recording's clock. No line runs from one piece into the next."""
    starts, ends, _ = np.transpose(window.pieces)
    # A word may take in the pause before or after it, so it goes to the piece that holds most of it.
    for index, own in groupby(
        words, lambda x: np.argmax(np.minimum(ends, x.end) - np.maximum(starts, x.start))
    ):
        first, last, origin = window.pieces[index]
        phrases = list(_phrases(list(own), room_for(talker)))
        onsets = [min(max(phrase[0].start, first), max(last - SHORTEST / 4, first)) for phrase in phrases]
        for phrase, start, following in zip(phrases, onsets, [*onsets[1:], last], strict=False):
            end = min(
                max(phrase[-1].end, start + SHORTEST), start + LONGEST, max(following, start + 0.1), last
            )
            times = (round(float(origin + time - first), 3) for time in (start, end))
            yield Line(next(times), next(times), talker, "".join(word.text for word in phrase).strip())


def _phrases(words: list[Word], room: int) -> Iterator[list[Word]]:
    """Split until each fits a subtitle: at a sentence's end, or a comma, or a pause, near the middle."""
    places = np.cumsum([len(word.text) for word in words])
    if len(words) == 1 or (places[-1] <= room and words[-1].end - words[0].start <= LONGEST):
        if any(word.text.strip() for word in words):
            yield words
        return
    merits = [
        2 * word.text.endswith(SENTENCE_ENDS)
        + word.text.endswith(tuple(",;:，、"))
        + min(after.start - word.end, 1)
        for word, after in pairwise(words)
    ]
    cut = 1 + int(np.argmax(merits - 4 * np.abs(places[:-1] / places[-1] - 0.5)))
    yield from _phrases(words[:cut], room)
    yield from _phrases(words[cut:], room)
