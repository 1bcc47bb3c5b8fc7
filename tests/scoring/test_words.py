"""Transcripts, word counts and the recogniser. Set CMFSEP_TEST_RECOGNISER to a model to try a real one."""

import os
import sys
from unittest.mock import MagicMock

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

from cmfsep import CmfsepError, evaluate
from cmfsep.audio.recording import ArrayRecording
from cmfsep.dsp.pauses import cut_at_pauses
from cmfsep.recogniser import Recogniser
from cmfsep.recogniser.windows import MAX_SECONDS
from cmfsep.text.languages import SPELLED
from cmfsep.text.words import count_words, read_transcript, split_words


@pytest.mark.parametrize(
    ("typed", "spoken"),
    [
        ("I’ll  be\r\nthere -- ‘soon’!", "i'll be there soon"),
        ("half-grown [laughs] <unk> ﬁsh", "half grown fish"),
        ("Puo\u0300 type\u00adwritten\u00a0PUÒ", "può typewritten può"),
        ("हिन्दी बोलो।", "हिन्दी बोलो"),
    ],
)
def test_only_the_spoken_words_count(typed, spoken):
    assert split_words(typed) == spoken.split()


def test_numbers_are_spelled_out():
    pytest.importorskip("num2words")
    assert (
        " ".join(split_words("140, 2,000, the 3rd, 1.5."))
        == "one hundred and forty two thousand the third one point five"
    )
    assert split_words("3 volte", "it") == ["tre", "volte"]


@pytest.mark.parametrize(
    ("text", "language", "spoken"),
    [
        ("1.000 o 1,000", "it", "mille o mille"),
        ("70", "FR-be", "septante"),
        ("1,5", "pt-AO", "um cinco"),
        ("2", "kk", "екі"),
        ("9999 12345678", "am", "9999 12345678"),
        ("3", "est", "3"),  # which num2words would take for es
        ("30 DREISSIG", "de", "dreissig dreissig"),
        ("IŞIK İki 2", "tr", "ışık iki iki"),
        ("今日は21 days", "ja", "今 日 は 二 十 一 days"),
    ],
)
def test_each_language_has_its_own_words(text, language, spoken):
    pytest.importorskip("num2words")
    assert split_words(text, language) == spoken.split()


@pytest.mark.parametrize("language", sorted(SPELLED))
def test_numbers_of_every_length_are_spelled_or_kept(language):
    pytest.importorskip("num2words")
    for length in range(1, 21):
        for digits in "9" * length, "10203040506070809012"[:length]:
            words = split_words(digits, language)
            assert words
            assert length > 9 or not any(map(str.isdigit, "".join(words)))


@pytest.mark.parametrize("language", ["english", "", "e", 3, "en us"])
def test_a_language_must_be_a_code(language):
    with pytest.raises(CmfsepError, match="expected a code"):
        Recogniser("any", language=language)


@pytest.fixture
def english_ctc(monkeypatch):
    """Makes recognisers from a stand-in for transformers, whose model has wav2vec2's English letters."""
    pytest.importorskip("num2words")
    pytest.importorskip("jiwer")
    library = MagicMock()
    library.AutoConfig.from_pretrained().architectures = ["Wav2Vec2ForCTC"]
    tokenizer = library.AutoProcessor.from_pretrained().tokenizer
    tokenizer.get_vocab.return_value = ["<s1>", *"|'ABCDEFGHIJKLMNOPQRSTUVWXYZ"]
    tokenizer.all_special_tokens = ["<s1>"]
    monkeypatch.setitem(sys.modules, "transformers", library)
    monkeypatch.setitem(sys.modules, "torch", MagicMock())
    return lambda language: Recogniser("letters", language=language)


def test_what_a_ctc_model_cannot_write_is_refused(english_ctc):
    english_ctc("en-GB").check_transcript("3 cafés")
    with pytest.raises(CmfsepError, match="cannot write the language 'ru'"):
        english_ctc("ru")
    for language, text, cause in ("am", "room 1", "the number 1"), (None, "добрый день", "in letters"):
        with pytest.raises(CmfsepError, match=f"reference 'a'.*{cause}"):
            evaluate(
                {"a": [1.0]}, {"a": [1.0]}, 8000, recogniser=english_ctc(language), transcripts={"a": text}
            )


@pytest.mark.parametrize(
    ("heard", "correct", "wer"),
    [("a b c d", 100, 0), ("a x c", 50, 50), ("a b x y c d", 100, 50), ("", 0, 100)],
)
def test_insertions_cost_wer_but_not_words_correct(heard, correct, wer):
    pytest.importorskip("jiwer")
    assert count_words("A b, c d.", heard) == (4, correct, wer)


def test_whispers_short_forms_are_no_errors():
    assert count_words("mister lee paid five dollars or ten percent", "Mr. Lee paid $5, or 10%.").wer == 0


def test_a_transcript_from_notepad(tmp_path):
    (tmp_path / "a.txt").write_bytes("Può\r\nessere\r\n".encode("utf-8-sig"))
    assert split_words(read_transcript(tmp_path / "a.txt")) == ["può", "essere"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("può".encode("cp1252"), "UTF-8"),
        (b"words\0", "not text"),
        (b" ...\n", "no words"),
        (b"a " * 500_001, "over 1,000,000"),
    ],
    ids=["encoding", "binary", "empty", "huge"],
)
def test_a_bad_transcript_is_refused(tmp_path, content, cause):
    (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(CmfsepError, match=rf"a\.txt.*{cause}"):
        read_transcript(tmp_path / "a.txt")


def test_transcripts_without_a_recogniser_are_refused():
    with pytest.raises(CmfsepError, match="both"):
        evaluate({"a": [1.0]}, {"a": [1.0]}, 16000, transcripts={"a": "hello"})


@given(seconds=st.integers(1, 200), blocks=st.integers(1, 40))
def test_long_audio_is_cut_in_its_pauses_and_nothing_is_lost(seconds, blocks):
    rate = 100
    audio = (np.arange(seconds * rate) % (7 * rate) > rate // 2).astype(np.float32)[:, None]
    pieces = list(cut_at_pauses(iter(np.array_split(audio, blocks)), rate, MAX_SECONDS))
    np.testing.assert_array_equal(np.concatenate(pieces), audio)
    assert max(map(len, pieces)) <= MAX_SECONDS * rate
    assert all(piece[-1] == 0 for piece in pieces[:-1])


@pytest.fixture(scope="module")
def recogniser():
    if not (model := os.environ.get("CMFSEP_TEST_RECOGNISER")):
        pytest.skip("CMFSEP_TEST_RECOGNISER names no model")
    return Recogniser(model)


@pytest.fixture(scope="module")
def clips(sample_data):
    paths = sorted((sample_data / "allison").glob("test-*.flac"))
    return [(soundfile.read(path)[0], read_transcript(path.with_suffix(".txt"))) for path in paths]


def test_a_real_recogniser_tells_the_talker_from_another(recogniser, clips):
    (a, said_a), (b, said_b) = ((np.pad(x, (0, 200_000 - len(x))), said) for x, said in clips[:2])
    transcripts = {"a": said_a, "b": said_b}
    scores = evaluate(
        {"a": a, "b": a}, {"a": a, "b": b}, 16000, recogniser=recogniser, transcripts=transcripts
    )
    assert scores["a"].words_correct > 80
    assert scores["b"].words_correct < 30


def test_a_real_recogniser_hears_all_of_a_long_quiet_stereo_clip(recogniser, clips):
    audio, texts = zip(*clips * 2, strict=True)
    mono = 1e-4 * soxr.resample(np.concatenate(audio), 16000, 44100)
    assert len(mono) > 1.4 * MAX_SECONDS * 44100
    heard = recogniser.transcribe(ArrayRecording(np.c_[mono, -mono], 44100, "long"))
    assert count_words(" ".join(texts), heard).wer < 15


@pytest.mark.parametrize("level", [0, 1e-4])
def test_a_real_recogniser_hears_nothing_in_silence(recogniser, level):
    hiss = level * np.random.default_rng(0).standard_normal(80000)
    assert recogniser.transcribe(ArrayRecording(hiss, 16000, "silence")) == ""


def test_a_folder_without_a_model_is_refused(recogniser, tmp_path):
    with pytest.raises(CmfsepError, match="cannot be loaded as a recogniser"):
        Recogniser(tmp_path)
