"""Whisper's words and their times. The text is decoded first, and then aligned by its cross-attention.

Asked for times as it decodes, Whisper makes more errors, and holds every layer's attention for every token.
"""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Real, power
from cmfsep.dsp.smoothing import smooth
from cmfsep.dsp.stft import Stft

FRAME = 0.02  # seconds, of the encoder
TOKENS = 14  # a second, at most: the 448 that it has room for, in its 30 s
LOOP = 2.4  # text that compresses by more is the same words over and over: Whisper's own test
TILT = 0.1  # of speech's power above 1 kHz to that below, as it is usually recorded
UNSPACED = ("zh", "ja", "th", "lo", "my", "km", "bo", "yue")


class Word(NamedTuple):
    """text: with the space before it, in a script that has them."""

    start: float
    end: float
    text: str


class Whisper:
    def __init__(self, torch: Any, model: Any, processor: Any) -> None:
        self._torch, self._model, self._processor = torch, model, processor
        self.rate: int = processor.feature_extractor.sampling_rate
        known = getattr(model.generation_config, "lang_to_id", None) or {}  # English-only models have none
        self.languages: dict[str, int] = {token[2:-2]: number for token, number in known.items()}

    def hear(self, windows: Sequence[Real], language: str | None) -> tuple[list[list[Word]], str]:
        """Each one's words; and the language, which if it is not given is found in the longest."""
        with self._torch.inference_mode():
            sounds = [_levelled(audio, self.rate) for audio in windows]
            features = self._processor.feature_extractor(sounds, sampling_rate=self.rate, return_tensors="pt")
            states = self._model.get_encoder()(features.input_features).last_hidden_state
            language = language or self._language(states[np.argmax([*map(len, windows)])])
            seconds, heard = [len(audio) / self.rate for audio in windows], []
            for state, length, tokens in zip(
                states, seconds, self._decode(states, language, max(seconds)), strict=True
            ):
                text = self._processor.tokenizer.decode(tokens).encode()
                if len(text) > LOOP * len(zlib.compress(text)):
                    (tokens,) = self._decode(state[None], language, length, no_repeat_ngram_size=4)
                times = FRAME * monotonic_path(
                    self._attention(state, tokens, language)[:, : int(length / FRAME) + 1]
                )
                heard.append([Word(times[a], times[b], text) for a, b, text in self._words(tokens, language)])
        return heard, language

    def _encoded(self, states: Any) -> Any:
        from transformers.modeling_outputs import BaseModelOutput

        return BaseModelOutput(last_hidden_state=states)

    def _language(self, state: Any) -> str:
        if not self.languages:
            return "en"
        found = int(self._model.detect_language(encoder_outputs=self._encoded(state[None]))[0])
        return next(code for code, number in self.languages.items() if number == found)

    def _decode(self, states: Any, language: str, seconds: float, **options: Any) -> list[list[int]]:
        options |= {"num_beams": 1, "max_new_tokens": 20 + round(TOKENS * seconds)}
        options |= {"language": language, "task": "transcribe"} if self.languages else {}
        rows = self._model.generate(encoder_outputs=self._encoded(states), **options).tolist()
        return [[token for token in row if token < self._processor.tokenizer.eos_token_id] for row in rows]

    def _attention(self, state: Any, tokens: list[int], language: str) -> Real:
        """(tokens + 2, frames): where it listens before the first token, for each, and after the last."""
        settings, layers = self._model.generation_config, self._model.get_decoder().layers
        prompt = [settings.decoder_start_token_id, settings.no_timestamps_token_id]
        if self.languages:
            prompt[1:1] = self.languages[language], settings.task_to_id["transcribe"]
        count = layers[0].encoder_attn.num_heads
        later = [(layer, head) for layer in range(len(layers) // 2, len(layers)) for head in range(count)]
        heads, seen = getattr(settings, "alignment_heads", None) or later, {}
        with ExitStack() as stack:
            for layer in layers:
                for part in layer.encoder_attn.q_proj, layer.encoder_attn.k_proj:
                    hook = part.register_forward_hook(
                        lambda module, _, output: seen.update({module: output[0]})
                    )
                    stack.callback(hook.remove)
            self._model.get_decoder()(
                self._torch.tensor([prompt + tokens]), encoder_hidden_states=state[None]
            )
        total = np.zeros((len(tokens) + 2, len(state)), np.float32)
        for layer, head in heads:
            attention = layers[layer].encoder_attn
            queries, keys = (seen[x].chunk(count, dim=1)[head] for x in (attention.q_proj, attention.k_proj))
            weights = (queries[len(prompt) - 2 :] @ keys.T * attention.scaling).softmax(dim=1).numpy()
            total += (weights - weights.mean(axis=0)) / (weights.std(axis=0) + 1e-9)
        return smooth(smooth(total, 1), 1)

    def _words(self, tokens: list[int], language: str) -> Iterator[tuple[int, int, str]]:
        """Each one's first token, the one after its last, and its text. A character may take several."""
        decode, edges = self._processor.tokenizer.decode, [0]
        for n in range(1, len(tokens)):
            following = decode(tokens[n : n + 1])
            starts = following.startswith(" ") or (language in UNSPACED and following[:1] not in "。，、？！")
            if starts and not decode(tokens[edges[-1] : n]).endswith("\ufffd"):
                edges.append(n)
        for first, last in pairwise([*edges, len(tokens)] if tokens else []):
            yield first, last, decode(tokens[first:last], clean_up_tokenization_spaces=False)


def monotonic_path(scores: Real) -> NDArray[np.intp]:
    """(rows, frames) -> the frame at which each row but the first takes over, for the largest sum."""
    sums = np.pad(scores.cumsum(axis=1, dtype=np.float64), ((0, 0), (1, 0)))
    best, gains = sums[0], []
    for row in sums[1:]:
        gains.append(best - row)
        best = row + np.maximum.accumulate(gains[-1])
    starts = [scores.shape[1]]
    for gain in reversed(gains):
        starts.append(int(gain[: starts[-1] + 1].argmax()))
    return np.array(starts[:0:-1], np.intp)


def _levelled(audio: Real, rate: int) -> Real:
    """A thin voice, as a far or a small microphone gives, is made as full as those that it learned from."""
    stft = Stft.lasting(0.032, rate)
    spectrum, hz = stft.analyse(audio), np.fft.rfftfreq(stft.size, 1 / rate)
    powers = power(spectrum).sum(axis=0) + 1e-12
    gains = (hz.clip(300, 5000) / 1000) ** -np.linspace(0, 1, 11)[:, None]
    low, high = (gains**2 @ (powers * band) for band in ((hz > 100) & (hz < 1000), hz >= 1000))
    audio = stft.synthesise(spectrum * gains[np.abs(np.log(high / low / TILT)).argmin()], len(audio))
    return np.asarray(audio / (np.abs(audio).max() + 1e-9))
