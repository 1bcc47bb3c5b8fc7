"""Tracks as recorders and calls leave them."""

import re
import shutil
import subprocess

import numpy as np
import pytest
import soundfile
import soxr
from seating import close_microphones, level, spoken
from signals import RATE, buzz, hum, noise, si_sdr

import cmfsep
from cmfsep.audio import AudioWriter, open_audio
from cmfsep.audio.metadata import Marker, Metadata

SECONDS = 30
TIME = np.arange(SECONDS * RATE) / RATE


@pytest.fixture(scope="module")
def talk(speech):
    return close_microphones(
        spoken(speech, [(n % 2, 0.5 + 3.6 * n, 3.9 + 3.6 * n) for n in range(8)], SECONDS)
    )


def debleed(*tracks, **options):
    notes = []
    found = cmfsep.debleed(dict(zip("abc", tracks, strict=False)), RATE, notify=notes.append, **options)
    return list(found.values()), notes


def lacking(*spans):
    return ~np.any([(start <= TIME) & (start + seconds > TIME) for start, seconds in spans], axis=0)


@pytest.mark.parametrize("which", [0, 1])
@pytest.mark.parametrize("spans", [[(12, 5)], [(6, 0.128), (13, 0.064), (24, 0.128)]], ids=["pause", "drops"])
def test_jumps_in_either_track_are_followed_and_named(talk, which, spans):
    (voices, tracks), kept = talk, lacking(*spans)
    found, (note,) = debleed(*(track[kept] if n == which else track for n, track in enumerate(tracks)))
    assert (
        si_sdr(found[which], voices[which, kept])
        > 22
        < si_sdr(found[1 - which][kept], voices[1 - which, kept])
    )
    told = np.array(re.findall(r"([\d.]+) s at ([\d.]+) s", note), float)
    times, lengths = np.transpose(spans)
    assert note.startswith(f"{'ab'[which]}: lacks")
    np.testing.assert_allclose(told[:, 0], lengths, atol=0.003)
    np.testing.assert_allclose(told[:, 1], times - lengths.cumsum() + lengths, atol=0.5)


@pytest.mark.parametrize("one_file", [False, True])
@pytest.mark.parametrize("delays", [(0.15, 0.15), (0.45, 0.3)])
def test_an_echo_is_no_start(talk, delays, one_file):
    voices, notes = talk[0], []
    late = [
        np.pad(x, (round(delay * RATE), 0))[: len(x)] for x, delay in zip(voices[::-1], delays, strict=True)
    ]
    tracks = voices + 0.2 * np.array(late) + 3e-4 * np.array([noise(len(TIME), seed=n) for n in (1, 2)])
    found, notes = (
        (cmfsep.debleed(tracks.T, RATE, notify=notes.append).T, notes) if one_file else debleed(*tracks)
    )
    assert min(map(si_sdr, found, voices)) > 25 and sum("echo" in note for note in notes) == 2


@pytest.mark.parametrize("lates", [(None, 0.4), (0.2, 0.5)], ids=["one way", "both ways"])
def test_an_echo_does_not_move_tracks_that_are_in_step(talk, lates):
    voices = talk[0]
    echoes = [
        0.1 * np.roll(x, int(late * RATE)) if late else 0 * x
        for x, late in zip(voices[::-1], lates, strict=True)
    ]
    found, _ = debleed(*(voices + echoes + 1e-4 * noise(len(TIME), 6000)), align=True)
    assert [len(track) for track in found] == [len(TIME)] * 2 and min(map(si_sdr, found, voices)) > 18


def test_tracks_of_one_length_that_are_out_of_step_are_still_aligned(talk):
    _, (note,) = debleed(talk[1][0][RATE // 4 :], talk[1][1][: -RATE // 4], align=True)
    assert re.search(r"starts 0\.2[456] s earlier", note)


@pytest.mark.parametrize("clean", [False, True])
def test_a_jingle_on_both_tracks_is_left_as_it_is(talk, clean):
    jingle = 0.05 * np.concatenate(
        [buzz(220 * 2 ** (n % 5 / 6), [0, 1], 5000) * np.hanning(5000) for n in range(24)]
    )
    found, notes = debleed(np.r_[jingle, talk[1][0]], np.r_[0.7 * jingle, talk[1][1]], clean=clean)
    assert not notes and min(si_sdr(x[: 6 * RATE], jingle[: 6 * RATE]) for x in found) > 60
    assert min(si_sdr(x[len(jingle) :], voice) for x, voice in zip(found, talk[0], strict=True)) > 25


@pytest.mark.parametrize("clean", [False, True])
def test_hum_stays_level_or_is_cleaned_off_with_the_noise(talk, clean):
    voices, tracks = talk
    mains, hiss = (x * voices.std() / 10 for x in (hum(len(TIME)), noise(len(TIME)) * clean))
    found = debleed(*(tracks + mains + hiss), clean=clean)[0][0] - voices[0]
    left = (found * mains).reshape(SECONDS, -1).sum(axis=1) / (mains**2).reshape(SECONDS, -1).sum(axis=1)
    assert np.abs(left - (not clean)).max() < 0.15
    assert not clean or level(found) < level(hiss) - 4


def test_aligned_tracks_have_one_start_length_and_clock(talk, cli, tmp_path):
    voices, tracks = talk
    late = soxr.resample(tracks[1][lacking((0, 3), (15, 1))], RATE, RATE * (1 + 200e-6))
    marked = Metadata(time_reference=10 * RATE, markers=(Marker(20 * RATE, "cue"),))
    for name, track, metadata in ("a", tracks[0], Metadata()), ("b", late, marked):
        with AudioWriter(tmp_path / f"{name}.wav", RATE, 1, metadata=metadata) as writer:
            writer.write(track)
    assert cli("debleed", *sorted(tmp_path.glob("*.wav")), "--align", "-o", tmp_path / "out").exit_code == 0
    a, b = (soundfile.read(tmp_path / "out" / f"{name}.wav")[0] for name in "ab")
    assert len(a) == len(b) == pytest.approx(len(TIME), abs=RATE / 50)
    for second in 5, 27:
        part = voices[1, second * RATE :][:RATE]
        assert np.correlate(b[second * RATE - 400 :][: RATE + 800], part).argmax() == pytest.approx(
            400, abs=100
        )
    with open_audio(tmp_path / "out" / "a.wav") as first, open_audio(tmp_path / "out" / "b.wav") as second:
        assert (
            first.metadata.time_reference
            == second.metadata.time_reference
            == pytest.approx(7 * RATE, abs=200)
        )
        assert second.metadata.markers[0].position == pytest.approx(24 * RATE, abs=200)


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
def test_a_files_streams_are_tracks(talk, cli, write_audio, tmp_path):
    a, b = (write_audio(f"{n}.wav", track[: 12 * RATE]) for n, track in enumerate(talk[1]))
    merge = ["ffmpeg", "-v", "error", "-i", a, "-i", b, "-map", "0", "-map", "1", "-c", "copy"]
    subprocess.run([*merge, tmp_path / "show.mkv"], check=True)
    paths = cli("debleed", tmp_path / "show.mkv", "-o", tmp_path / "out").stdout.split()
    assert paths == [str(tmp_path / "out" / f"show-{n}.wav") for n in (1, 2)]
    assert min(si_sdr(soundfile.read(p)[0], v[: 12 * RATE]) for p, v in zip(paths, talk[0], strict=True)) > 25
