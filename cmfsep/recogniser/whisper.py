"""Whisper's words and their times. The text is decoded first, and then aligned by its cross-attention.

Asked for times as it decodes, Whisper makes more errors, and holds every layer's attention for every token.
"""

import re
import zlib
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from cmfsep.arrays import Real
from cmfsep.dsp.smoothing import smooth
from cmfsep.recogniser.beam_search import Decoder, search
from cmfsep.recogniser.words import Word, monotonic_path

FRAME = 0.02  # seconds, of the encoder
TOKENS = 14  # a second, at most: the 448 that it has room for, in its 30 s
LOOP = 2.4  # text that compresses by more is the same words over and over: Whisper's own test
UNSPACED = ("zh", "ja", "th", "lo", "my", "km", "bo", "yue")


class Whisper:
    def __init__(self, model: Any, processor: Any) -> None:
        self._model, self._processor = model, processor
        self.rate: int = processor.feature_extractor.sampling_rate
        known = getattr(model.generation_config, "lang_to_id", None) or {}  # English-only models have none
        self.languages: dict[str, int] = {token[2:-2]: number for token, number in known.items()}

    def hear(self, windows: Sequence[Real], language: str | None) -> tuple[list[list[Word]], str]:
        """Each one's words; and the language, which if it is not given is found in the longest."""
        with torch.inference_mode():
            sounds = [audio / (np.abs(audio).max() + 1e-9) for audio in windows]
            features = self._processor.feature_extractor(sounds, sampling_rate=self.rate, return_tensors="pt")
            states = self._model.get_encoder()(features.input_features).last_hidden_state
            language = language or self._language(states[np.argmax([*map(len, windows)])])
            settings, heard = self._model.generation_config, []
            prompt = [settings.decoder_start_token_id, settings.no_timestamps_token_id]
            if self.languages:
                prompt[1:1] = self.languages[language], settings.task_to_id["transcribe"]
            limits = [20 + round(TOKENS * len(audio) / self.rate) for audio in windows]
            for n, tokens in enumerate(search(self._model, states, prompt, limits)):
                text, state = self._processor.tokenizer.decode(tokens).encode(), states[n : n + 1]
                if len(text) > LOOP * len(zlib.compress(text)):
                    (tokens,) = search(self._model, state, prompt, limits[n:], repeats=False)
                attention = self._attention(state, prompt, tokens)
                times = FRAME * monotonic_path(attention[:, : int(len(windows[n]) / self.rate / FRAME) + 1])
                heard.append([Word(times[a], times[b], text) for a, b, text in self._words(tokens, language)])
        return heard, language

    def _language(self, state: Any) -> str:
        if not self.languages:
            return "en"
        start = torch.tensor([[self._model.generation_config.decoder_start_token_id]])
        logits = Decoder(self._model, state[None]).step(start)[0]
        return max(self.languages, key=lambda code: logits[self.languages[code]])

    def _attention(self, state: Any, prompt: list[int], tokens: list[int]) -> Real:
        """(tokens + 2, frames): where it listens before the first token, for each, and after the last."""
        decoder = Decoder(self._model, state)
        decoder.step(torch.tensor([prompt + tokens]))
        layers, (_, count, _, width) = len(decoder.heard), decoder.queries[0].shape
        later = [(layer, head) for layer in range(layers // 2, layers) for head in range(count)]
        total = np.zeros((len(tokens) + 2, state.shape[1]), np.float32)
        for layer, head in getattr(self._model.generation_config, "alignment_heads", None) or later:
            queries, keys = (
                decoder.queries[layer][0, head, len(prompt) - 2 :],
                decoder.heard[layer][0, 0, head],
            )
            weights = (queries @ keys.T / width**0.5).softmax(dim=1).numpy()
            total += (weights - weights.mean(axis=0)) / (weights.std(axis=0) + 1e-9)
        return smooth(smooth(total, 1), 1)

    def _words(self, tokens: list[int], language: str) -> Iterator[tuple[int, int, str]]:
        """Each one's first token, the one after its sound, and its text. A character may take several."""
        decode, edges = self._processor.tokenizer.decode, [0]
        for n in range(1, len(tokens)):
            following = decode(tokens[n : n + 1])
            starts = following.startswith(" ") or (language in UNSPACED and following[:1] not in "。，、？！")
            if starts and not decode(tokens[edges[-1] : n]).endswith("\ufffd"):
                edges.append(n)
        for first, last in pairwise([*edges, len(tokens)] if tokens else []):
            # Whisper listens for punctuation in the pause that follows it.
            spoken = [n for n in range(first, last) if re.search(r"[\w\ufffd]", decode(tokens[n : n + 1]))]
            text = decode(tokens[first:last], clean_up_tokenization_spaces=False)
            yield first, max(spoken, default=first) + 1, text
