"""Whisper's words and their times. The text is decoded first, and then aligned by its cross-attention.

Asked for times as it decodes, Whisper makes more errors, and holds every layer's attention for every token.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import Any

import numpy as np
import torch

from cmfsep.arrays import Real
from cmfsep.dsp.smoothing import smooth
from cmfsep.lines import Word
from cmfsep.recogniser.alignment import monotonic_path
from cmfsep.recogniser.beam_search import Decoder, search

FRAME_SECONDS = 0.02  # The encoder's frames are this far apart.
MAX_TOKENS_A_SECOND = 30  # Bengali takes about 20, and English 4.
MULTILINGUAL_TOKENS = 51865  # A model with fewer knows only English, and takes no language in its prompt.
UNSPACED = ("zh", "ja", "th", "lo", "my", "km", "bo", "yue")


class Whisper:
    def __init__(self, model: Any, processor: Any) -> None:
        self._model, self._processor = model, processor
        self.rate: int = processor.feature_extractor.sampling_rate
        # A tuned checkpoint may have lost its generation settings, but its tokenizer still knows the tokens.
        self._special: dict[str, int] = processor.tokenizer.get_added_vocab()
        codes = (found[1] for token in self._special if (found := re.fullmatch(r"<\|([a-z]{2,3})\|>", token)))
        self.languages = list(codes) if model.config.vocab_size >= MULTILINGUAL_TOKENS else []

    def hear(self, windows: Sequence[Real], language: str | None) -> tuple[list[list[Word]], str]:
        """Each one's words; and the language, which if it is not given is found in the longest."""
        with torch.inference_mode():
            sounds = [audio / (np.abs(audio).max() + 1e-9) for audio in windows]
            features = self._processor.feature_extractor(sounds, sampling_rate=self.rate, return_tensors="pt")
            states = self._model.get_encoder()(features.input_features).last_hidden_state
            language = language or self._language(states[np.argmax([*map(len, windows)])])
            task = (language, "transcribe") if self.languages else ()
            prompt, heard = self._tokens("startoftranscript", *task, "notimestamps"), []
            room = self._model.config.max_target_positions - len(prompt) - 1
            limits = [
                min(20 + round(MAX_TOKENS_A_SECOND * len(audio) / self.rate), room) for audio in windows
            ]
            for n, tokens in enumerate(search(self._model, states, prompt, limits)):
                attention = self._attention(states[n : n + 1], prompt, tokens)
                times = FRAME_SECONDS * monotonic_path(
                    attention[:, : int(len(windows[n]) / self.rate / FRAME_SECONDS) + 1]
                )
                heard.append([Word(times[a], times[b], text) for a, b, text in self._words(tokens, language)])
        return heard, language

    def _language(self, state: Any) -> str:
        if not self.languages:
            return "en"
        logits = Decoder(self._model, state[None]).step(torch.tensor([self._tokens("startoftranscript")]))[0]
        return self.languages[int(logits[self._tokens(*self.languages)].argmax())]

    def _tokens(self, *names: str) -> list[int]:
        return [self._special[f"<|{name}|>"] for name in names]

    def _alignment_heads(self) -> list[tuple[int, int]]:
        """Those that its authors found to follow the audio, or else all in the later half of the layers."""
        config = self._model.config
        every = list(product(range(config.decoder_layers), range(config.decoder_attention_heads)))
        named = [
            tuple(head) for head in getattr(self._model.generation_config, "alignment_heads", None) or ()
        ]
        # A distilled model may have kept its teacher's, which had more layers.
        if named and set(named) <= set(every):
            return named
        return [(layer, head) for layer, head in every if layer >= config.decoder_layers // 2]

    def _attention(self, state: Any, prompt: list[int], tokens: list[int]) -> Real:
        """(tokens + 2, frames): where it listens before the first token, for each, and after the last."""
        decoder = Decoder(self._model, state)
        decoder.step(torch.tensor([prompt + tokens]))
        width = decoder.queries[0].shape[3]
        total = np.zeros((len(tokens) + 2, state.shape[1]), np.float32)
        for layer, head in self._alignment_heads():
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
