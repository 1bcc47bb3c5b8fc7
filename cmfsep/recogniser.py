"""A pretrained speech recogniser, for scoring only. Needs the asr extra."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cmfsep.audio.recording import Block, Recording
from cmfsep.dsp.statistics import Downmix, measure
from cmfsep.errors import CmfsepError, import_extra
from cmfsep.scoring.languages import split_code
from cmfsep.scoring.pauses import cut_at_pauses
from cmfsep.scoring.words import split_words

Samples = NDArray[np.float32]  # one channel

MAX_SECONDS = 30  # all that Whisper hears at once; a CTC model's memory grows with the square


class Recogniser:
    """A CTC model, such as wav2vec2, or a Whisper model, named as on Hugging Face or by its folder.

    language: a code such as "it" or "pt-BR". Without one Whisper guesses, and digits are read as English.
    """

    def __init__(self, model: str | Path, *, language: str | None = None) -> None:
        if not isinstance(model, str | Path):
            raise CmfsepError(f"model is {model!r}; expected a Hugging Face name or a folder")
        self.name, self.language = str(model), language
        code = None if language is None else split_code(language)[0]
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
        self._options = self._whisper_options(code) if self._whisper else {}
        self._alphabet = None if self._whisper else self._ctc_alphabet(code)
        self._heard: dict[bytes, str] = {}  # a mixture scored for each of its talkers is heard once

    def transcribe(self, recording: Recording) -> str:
        rate = self._processor.feature_extractor.sampling_rate
        texts = []
        for piece in cut_at_pauses(_one_channel(recording, rate), rate, MAX_SECONDS):
            key = hashlib.sha256(piece.tobytes()).digest()
            if key not in self._heard:
                # Whisper makes words up for silence.
                self._heard[key] = self._hear(piece[:, 0], rate) if piece.any() else ""
            texts.append(self._heard[key])
        return " ".join(" ".join(texts).split())

    def check_transcript(self, text: str) -> None:
        """Refuse words that the model could not write if it heard them, as they would all count as missed."""
        words = split_words(text, self.language)
        if self._alphabet is None:
            return
        for word in words:
            if any(character.isdigit() and character not in self._alphabet for character in word):
                raise CmfsepError(
                    f"the transcript has the number {word}, which cannot be spelled out in the language "
                    f"{self.language or 'en'!r}, and {self.name} writes no digits; write it in words"
                )
        if not _can_write(self._alphabet, words):
            raise CmfsepError(
                f"the transcript is in letters that {self.name} cannot write; choose a model of its language"
            )

    def _whisper_options(self, code: str | None) -> dict[str, str | None]:
        known = getattr(self._model.generation_config, "lang_to_id", None)  # English-only models have none
        if code and f"<|{code}|>" not in (known or ["<|en|>"]):
            raise CmfsepError(f"{self.name}: knows no language {self.language!r}; expected a code such as en")
        return {"language": code, "task": "transcribe"} if known else {}

    def _ctc_alphabet(self, code: str | None) -> set[str]:
        """A CTC model does not say which language it hears, but its letters rule out most."""
        tokenizer = self._processor.tokenizer
        tokens = (token for token in tokenizer.get_vocab() if token not in tokenizer.all_special_tokens)
        alphabet = set("".join(tokens).casefold())
        numbers = [word for word in split_words("1 2 3 4 5 6 7 8 9", code) if not word.isdigit()]
        # A model with an adapter for each language, as MMS has, loads its English one.
        english = getattr(tokenizer, "target_lang", None) == "eng"
        if code and (not _can_write(alphabet, numbers) or (english and code not in ("en", "eng"))):
            raise CmfsepError(
                f"{self.name}: cannot write the language {self.language!r}; choose one that can"
            )
        return alphabet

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


def _can_write(alphabet: set[str], words: list[str]) -> bool:
    """A few foreign letters, as in a name, are the model's own loss."""
    letters = "".join(words)
    return 2 * sum(letter in alphabet for letter in letters) >= len(letters)


def _one_channel(recording: Recording, rate: int) -> Iterator[Block]:
    """At a peak of about one, as Whisper minds level."""
    return Downmix(recording, measure(recording, inclusive=False), rate).blocks()
