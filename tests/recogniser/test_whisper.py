"""Our search and our prompt, on a tiny Whisper with random weights. Nothing is downloaded."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers

from cmfsep.recogniser.beam_search import BEAMS, Decoder, search
from cmfsep.recogniser.whisper import Whisper

END, PROMPT = 37, [38, 39]


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    sizes = {
        "d_model": 32,
        "num_mel_bins": 80,
        "vocab_size": 40,
        "max_target_positions": 448,
        "init_std": 0.4,
    }
    for side in "encoder", "decoder":
        sizes |= {f"{side}_layers": 2, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 32}
    tokens = {
        "eos_token_id": END,
        "pad_token_id": END,
        "bos_token_id": END,
        "decoder_start_token_id": PROMPT[0],
    }
    config = transformers.WhisperConfig(**sizes, **tokens, begin_suppress_tokens=None)
    return transformers.WhisperForConditionalGeneration(config).eval()


@torch.inference_mode()
def test_the_decoder_gives_the_librarys_logits_a_step_at_a_time(model):
    states, tokens = torch.randn(2, 20, 32), torch.randint(END, (2, 6))
    wanted = model(encoder_outputs=(states,), decoder_input_ids=tokens).logits[:, 1:]
    decoder = Decoder(model, states)
    found = [decoder.step(part) for part in tokens.split([2, 1, 1, 1, 1], dim=1)]
    torch.testing.assert_close(torch.stack(found, dim=1), wanted, atol=1e-3, rtol=0)


@torch.inference_mode()
def test_the_search_finds_what_the_librarys_does(model):
    states, length = torch.randn(6, 20, 32), 8
    wanted = transformers.GenerationMixin.generate(
        model,
        encoder_outputs=transformers.modeling_outputs.BaseModelOutput(states),
        decoder_input_ids=torch.tensor([PROMPT] * len(states)),
        num_beams=BEAMS,
        max_new_tokens=length + 1,
        suppress_tokens=PROMPT,
        renormalize_logits=True,
    )
    texts = [[token for token in row[len(PROMPT) :][:length] if token != END] for row in wanted.tolist()]
    assert search(model, states, PROMPT, [length] * len(states)) == texts


def test_a_checkpoint_needs_no_generation_settings_and_may_have_its_teachers(model, monkeypatch):
    special = {"<|startoftranscript|>": PROMPT[0], "<|notimestamps|>": PROMPT[1]}
    tokenizer = SimpleNamespace(
        get_added_vocab=lambda: special, decode=lambda tokens, **_: " a" * len(tokens)
    )
    processor = SimpleNamespace(tokenizer=tokenizer, feature_extractor=transformers.WhisperFeatureExtractor())
    monkeypatch.setattr(model.generation_config, "alignment_heads", [[1, 0], [23, 7]], raising=False)
    (words,), language = Whisper(model, processor).hear([np.sin(np.arange(8000, dtype=np.float32))], None)
    assert language == "en" and words and all(0 <= word.start <= word.end < 0.6 for word in words)
