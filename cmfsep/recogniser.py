"""A pretrained speech recogniser, for scoring only. Needs the asr extra."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soxr
from numpy.typing import NDArray

from cmfsep.errors import CmfsepError, import_extra
from cmfsep.recording import Recording

Samples = NDArray[np.float32]  # one channel

MAX_SECONDS = 30  # all that Whisper hears at once; a CTC model's memory grows with the square
PAUSE_SECONDS = 0.2


class Recogniser:
    """A CTC model, such as wav2vec2, or a Whisper model, named as on Hugging Face or by its folder.

    language: a code such as "it". Without one Whisper guesses, and digits are read as English.
    """

    def __init__(self, model: str | Path, *, language: str | None = None) -> None:
        self.name, self.language = str(model), language
        import_extra("jiwer", "asr")  # wanted only later, but better missed before a download
        import_extra("num2words", "asr")
        self._torch = import_extra("torch", "asr")
        transformers = import_extra("transformers", "asr")
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            config = transformers.AutoConfig.from_pretrained(self.name, trust_remote_code=False)
            self._whisper = config.model_type == "whisper"
            if not self._whisper and not any(kind.endswith("ForCTC") for kind in config.architectures or []):
                raise ValueError(f"it is a {config.model_type} model with no CTC output")
            kind = transformers.AutoModelForSpeechSeq2Seq if self._whisper else transformers.AutoModelForCTC
            self._model = kind.from_pretrained(self.name, trust_remote_code=False).float().eval()
            self._processor = transformers.AutoProcessor.from_pretrained(self.name, trust_remote_code=False)
        except Exception as error:  # the hub, safetensors and torch each raise kinds of their own
            cause = str(error).strip().partition("\n")[0]
            raise CmfsepError(
                f"{self.name}: cannot be loaded as a recogniser ({cause}); expected the Hugging Face name or "
                "the folder of a CTC or Whisper model, such as facebook/wav2vec2-base-960h"
            ) from error
        self._options = self._whisper_options() if self._whisper else {}
        self._heard: dict[bytes, str] = {}  # a mixture scored for each of its talkers is heard once

    def transcribe(self, recording: Recording) -> str:
        rate = self._processor.feature_extractor.sampling_rate
        texts = []
        for piece in cut_at_pauses(_one_channel(recording, rate), rate):
            key = hashlib.sha256(piece.tobytes()).digest()
            if key not in self._heard:
                # Whisper makes words up for silence.
                self._heard[key] = self._hear(piece, rate) if piece.any() else ""
            texts.append(self._heard[key])
        return " ".join(" ".join(texts).split())

    def _whisper_options(self) -> dict[str, str | None]:
        known = getattr(self._model.generation_config, "lang_to_id", None)  # English-only models have none
        if self.language and f"<|{self.language}|>" not in (known or ["<|en|>"]):
            raise CmfsepError(f"{self.name}: knows no language {self.language!r}; expected a code such as en")
        return {"language": self.language, "task": "transcribe"} if known else {}

    def _hear(self, piece: Samples, rate: int) -> str:
        piece = np.pad(piece, (0, max(0, rate - len(piece))))  # too few samples fail in the convolutions
        inputs = self._processor.feature_extractor(piece, sampling_rate=rate, return_tensors="pt")
        with self._torch.inference_mode():
            if self._whisper:
                tokens = self._model.generate(**inputs, **self._options)
            else:
                tokens = self._model(**inputs).logits.argmax(-1)
        # CTC's blank is a special token too, but has to stay until it has kept double letters apart.
        return str(self._processor.tokenizer.batch_decode(tokens, skip_special_tokens=self._whisper)[0])


def cut_at_pauses(blocks: Iterator[Samples], rate: int) -> Iterator[Samples]:
    """All the samples, in pieces of up to MAX_SECONDS that end where their second half is quietest."""
    longest, pause = MAX_SECONDS * rate, round(PAUSE_SECONDS * rate)
    rest = np.zeros(0, np.float32)
    for block in blocks:
        rest = np.concatenate([rest, block])
        while len(rest) > longest:
            running = np.cumsum(rest[longest // 2 : longest].astype(np.float64) ** 2)
            cut = longest // 2 + int(np.argmin(running[pause:] - running[:-pause])) + pause // 2
            yield rest[:cut]
            rest = rest[cut:]
    yield rest


def _one_channel(recording: Recording, rate: int) -> Iterator[Samples]:
    """The strongest channel, as a mean cancels antiphase, and at a peak of 1, as Whisper minds level."""
    energies, peaks = np.zeros((2, recording.channels))
    for block in recording.blocks():
        energies += np.square(block, dtype=np.float64).sum(axis=0)
        peaks = np.maximum(peaks, np.abs(block).max(axis=0, initial=0))
    channel = energies.argmax()
    resampler = soxr.ResampleStream(recording.rate, rate, 1)
    for block in recording.blocks():
        yield resampler.resample_chunk((block[:, channel] / (peaks[channel] or 1)).astype(np.float32))
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)
