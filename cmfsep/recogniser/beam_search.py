"""Whisper's decoder, a step at a time, and a beam search on it. Needs PyTorch.

The library's own search copies the encoder's keys and values for each beam at each step, and so takes
twice as long (docs/performance.md). Here a window's beams share them, as so many queries.
"""

from collections.abc import Sequence
from typing import Any

import torch

BEAMS = 5  # Whisper's authors decode with so many.


class Decoder:
    """states: (windows, frames, width), from the encoder."""

    def __init__(self, model: Any, states: Any) -> None:
        self._decoder, self._output = model.get_decoder(), model.get_output_embeddings()
        self._heads, self._length = model.config.decoder_attention_heads, 0
        self.heard = [self._memory(layer.encoder_attn, states) for layer in self._decoder.layers]
        self.queries: list[Any] = []  # of each layer's cross-attention, in the last step
        self._said: list[Any] = [None] * len(self.heard)

    def step(self, tokens: Any) -> Any:
        """(windows × beams, count) -> the logits of the next. Only the first step may have several."""
        first, self._length, self.queries = self._length, self._length + tokens.shape[1], []
        x = self._decoder.embed_tokens(tokens) + self._decoder.embed_positions.weight[first : self._length]
        for n, layer in enumerate(self._decoder.layers):
            own, cross, y = layer.self_attn, layer.encoder_attn, layer.self_attn_layer_norm(x)
            new = self._memory(own, y)
            self._said[n] = torch.cat([self._said[n], new], dim=3) if first else new
            x = x + self._attend(own, self._split(own.q_proj(y)), self._said[n], causal=not first)
            y = layer.encoder_attn_layer_norm(x).reshape(self.heard[n].shape[1], -1, x.shape[2])
            self.queries.append(self._split(cross.q_proj(y)))
            x = x + self._attend(cross, self.queries[n], self.heard[n], causal=False).reshape(x.shape)
            x = x + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(x))))
        return self._output(self._decoder.layer_norm(x[:, -1]))

    def keep(self, windows: list[int], rows: list[int]) -> None:
        """Go on with these windows, and with beams that continue these."""
        if len(windows) < self.heard[0].shape[1]:
            self.heard = [memory[:, windows] for memory in self.heard]
        self._said = [memory[:, rows] for memory in self._said]

    def _split(self, x: Any) -> Any:
        return x.unflatten(2, (self._heads, -1)).transpose(1, 2)

    def _memory(self, attention: Any, x: Any) -> Any:
        """Keys and values: (2, rows, heads, count, width)."""
        return torch.stack([self._split(attention.k_proj(x)), self._split(attention.v_proj(x))])

    def _attend(self, attention: Any, queries: Any, memory: Any, *, causal: bool) -> Any:
        found = torch.nn.functional.scaled_dot_product_attention(queries, *memory, is_causal=causal)
        return attention.out_proj(found.transpose(1, 2).flatten(2))


def search(model: Any, states: Any, prompt: list[int], limits: Sequence[int]) -> list[list[int]]:
    """Each window's text with the best mean log-probability, of at most so many tokens."""
    settings, decoder, end = model.generation_config, Decoder(model, states), model.config.eos_token_id
    beams: dict[int, list[tuple[float, list[int]]]] = {n: [(0.0, [])] for n in range(len(states))}
    ended: list[list[tuple[float, list[int]]]] = [[] for _ in beams]
    tokens = [prompt] * len(beams)
    while beams:
        logits = decoder.step(torch.tensor(tokens))
        logits[:, end + 1 :] = logits[:, settings.suppress_tokens or []] = -torch.inf
        if len(tokens[0]) > 1:
            logits[:, settings.begin_suppress_tokens or []] = -torch.inf
        chances, choices = (x.tolist() for x in logits.log_softmax(dim=1).topk(BEAMS + 1))
        windows, rows, tokens = [], [], []
        for place, (window, own) in enumerate([*beams.items()]):
            offers = [
                (score + chance, row, text, token)
                for row, (score, text) in enumerate(own, place * len(own))
                for chance, token in zip(chances[row], choices[row], strict=True)
            ]
            going: list[tuple[float, int, list[int]]] = []
            for score, row, text, token in sorted(offers, reverse=True):
                if token == end or len(text) >= limits[window]:
                    ended[window].append((score / (len(text) + 1), text))
                else:
                    going.append((score, row, [*text, token]))
                if len(going) == BEAMS:
                    break
            if len(ended[window]) >= BEAMS and (
                not going or going[0][0] / len(going[0][2]) < max(ended[window])[0]
            ):
                del beams[window]
                continue
            beams[window] = [(score, text) for score, _, text in going]
            windows.append(place)
            rows += [row for _, row, _ in going]
            tokens += [text[-1:] for *_, text in going]
        decoder.keep(windows, rows)
    return [max(own)[1] for own in ended]
