"""A pretrained speech recogniser, for transcripts and for scoring. Needs the asr extra."""

import hashlib
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cmfsep.arrays import Real
from cmfsep.audio.recording import Recording
from cmfsep.errors import CmfsepError, import_extra
from cmfsep.lines import Word
from cmfsep.recogniser.coverage import covered
from cmfsep.recogniser.windows import one_channel, pack, speech_spans
from cmfsep.text.languages import split_code
from cmfsep.text.words import split_words

if TYPE_CHECKING:
    from cmfsep.recogniser.whisper import Whisper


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
        if not sys.stderr.isatty():  # on a terminal, a first download shows its progress
            transformers.logging.disable_progress_bar()
        try:
            config = transformers.AutoConfig.from_pretrained(self.name, trust_remote_code=False)
            is_whisper = config.model_type == "whisper"
            if not is_whisper and not any(kind.endswith("ForCTC") for kind in config.architectures or []):
                raise ValueError(f"it is a {config.model_type} model with no CTC output")
            kind = transformers.AutoModelForSpeechSeq2Seq if is_whisper else transformers.AutoModelForCTC
            self._model = kind.from_pretrained(self.name, trust_remote_code=False).float().eval()
            self._processor = transformers.AutoProcessor.from_pretrained(self.name, trust_remote_code=False)
        except Exception as error:  # the hub, safetensors and torch each raise kinds of their own
            raise CmfsepError(
                f"{self.name}: cannot be loaded as a recogniser ({_first_line(error)}); expected the Hugging "
                "Face name or the folder of a CTC or Whisper model, such as openai/whisper-base"
            ) from error
        self.rate: int = self._processor.feature_extractor.sampling_rate
        self._code, self._alphabet = code, None if is_whisper else self._ctc_alphabet(code)
        self._whisper = None
        if is_whisper:
            from cmfsep.recogniser.whisper import Whisper  # which imports PyTorch

            self._whisper = Whisper(self._model, self._processor)
        if self._whisper and code and code not in (self._whisper.languages or ["en"]):
            raise CmfsepError(f"{self.name}: knows no language {language!r}; expected a code such as en")
        self._heard: dict[bytes, str] = {}  # a mixture scored for each of its talkers is heard once

    def transcribe(self, recording: Recording) -> str:
        """All of its words, for scoring."""
        mono, texts = one_channel(recording, self.rate), []
        spans = speech_spans(recording) if self._whisper else [(0.0, mono.length / mono.rate)]
        for window in pack(mono, spans):
            key = hashlib.sha256(window.audio.tobytes()).digest()
            if key not in self._heard:
                self._heard[key] = "".join(word.text for word in self.hear([window.audio])[0][0])
            texts.append(self._heard[key])
        return " ".join(" ".join(texts).split())

    def hear(
        self, windows: Sequence[Real], language: str | None = None
    ) -> tuple[list[list[Word]], str | None]:
        """The words of each, which is at `rate` and lasts 30 s at most; and their language, if it is known.

        language: to go by, if the recogniser was given none.
        """
        try:
            if self._whisper:
                return self._whisper_words(self._whisper, windows, self._code or language)
            return [self._ctc_words(audio) for audio in windows], self._code
        except RuntimeError as error:  # as torch runs out of memory
            raise CmfsepError(f"{self.name}: failed ({_first_line(error)}); try a smaller one") from error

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

    def _whisper_words(
        self, whisper: "Whisper", windows: Sequence[Real], language: str | None
    ) -> tuple[list[list[Word]], str]:
        heard, found = whisper.hear(windows, language)

        def hear_part(audio: Real) -> list[Word]:
            return whisper.hear([audio], found)[0][0]

        return [covered(*pair, self.rate, hear_part) for pair in zip(heard, windows, strict=True)], found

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

    def _ctc_words(self, audio: Real) -> list[Word]:
        audio = np.pad(audio, (0, max(0, self.rate - len(audio))))  # too few samples fail in the convolutions
        inputs = self._processor.feature_extractor(audio, sampling_rate=self.rate, return_tensors="pt")
        with self._torch.inference_mode():
            tokens = self._model(**inputs).logits[0].argmax(-1)
        step, found = (
            len(audio) / self.rate / len(tokens),
            self._processor.tokenizer.decode(tokens, output_word_offsets=True),
        )
        return [
            Word(x["start_offset"] * step, x["end_offset"] * step, f" {x['word']}")
            for x in found.word_offsets
        ]


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def _can_write(alphabet: set[str], words: list[str]) -> bool:
    """A few foreign letters, as in a name, are the model's own loss."""
    letters = "".join(words)
    return 2 * sum(letter in alphabet for letter in letters) >= len(letters)
