import numpy as np
import pytest
import soundfile
from seating import close_microphones, spoken
from signals import RATE, in_noise, in_room, si_sdr

import cmfsep
from cmfsep.audio import AudioWriter, open_audio
from cmfsep.audio.metadata import Metadata


@pytest.fixture(scope="module")
def tracks(speech):
    return close_microphones(spoken(speech, [(0, 0.5, 2.5), (1, 2, 4)], 4))[1]


def test_files_keep_their_names_and_metadata_and_match_python(cli, tracks, write_audio, tmp_path):
    anna, ben = tmp_path / "ANNA.WAV", write_audio("ben.aiff", tracks[1])
    with AudioWriter(anna, RATE, 1, metadata=Metadata(time_reference=1234)) as writer:
        writer.write(tracks[0])
    result = cli("debleed", anna, ben, "-o", tmp_path / "out")
    outputs = [tmp_path / "out" / name for name in ("ANNA.WAV", "ben.wav")]
    assert (result.exit_code, result.stdout.splitlines(), result.stderr) == (0, list(map(str, outputs)), "")
    for path, wanted in zip(
        outputs, cmfsep.debleed({"a": tracks[0], "b": tracks[1]}, RATE).values(), strict=True
    ):
        assert np.array_equal(soundfile.read(path, dtype="float32")[0], wanted)
    with open_audio(outputs[0]) as file:
        assert file.metadata.time_reference == 1234


@pytest.mark.parametrize("option", ["--clean", "--dereverb"])
def test_noise_or_echo_leaves_a_track_on_request(option, cli, speech, write_audio, tmp_path):
    dry = spoken(speech, [(0, 0.5, 3.5), (1, 4, 7)], 7.5)
    if option == "--clean":
        heard, wanted = [in_noise(voice, 5, seed) for seed, voice in enumerate(dry)], dry
    else:
        heard, wanted = zip(*(in_room(voice, seed) for seed, voice in enumerate(dry)), strict=True)
    paths = [write_audio(f"{number}.wav", track) for number, track in enumerate(heard)]
    scores = []
    for options in [], [option]:
        assert cli("debleed", *paths, *options, "-o", tmp_path / "out").exit_code == 0
        scores.append(si_sdr(soundfile.read(tmp_path / "out" / "0.wav")[0], wanted[0]))
    assert scores[1] > scores[0] + 1


def test_one_file_with_a_dead_channel(cli, tracks, write_audio, tmp_path):
    path = write_audio("show.wav", np.stack([*tracks, 0 * tracks[0]], axis=1))
    result = cli("debleed", path, "-o", tmp_path / "out", "--format", "flac", "-q")
    assert (result.exit_code, result.stdout) == (0, "")
    assert "show.wav, channel 3: shares no sound" in result.stderr
    assert soundfile.read(tmp_path / "out" / "show.flac")[0].shape == (tracks.shape[1], 3)


@pytest.mark.parametrize(
    ("names", "folder", "message"),
    [
        (["a.wav", "b.wav"], ".", "would replace the input"),
        (["a.wav", "x/a.wav"], "out", "two outputs"),
        (["a.wav"], "out", "single track"),
        ([f"{n}.wav" for n in range(17)], "out", "17 tracks"),
    ],
)
def test_refusals_leave_everything_as_it_was(cli, write_audio, tmp_path, names, folder, message):
    paths = [write_audio(name, np.ones(99)) for name in names]
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    result = cli("debleed", *paths, "-o", tmp_path / folder)
    assert result.exit_code == 1
    assert message in result.stderr
    assert before == {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
