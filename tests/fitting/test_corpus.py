"""The manifest, and the reading of what it names."""

import shutil
import subprocess
from collections import defaultdict

import pytest

from fitting import corpus
from fitting.datasets import MANIFEST, PUBLISHERS, DataError, Entry, checksum, read_files, read_manifest


@pytest.fixture
def copied(tiny, tmp_path):
    return [shutil.copytree(folder, tmp_path / folder.name) for folder in tiny]


def test_the_manifest_gives_each_talker_one_role_and_leaves_test_sets_alone():
    manifest, roles = read_manifest(MANIFEST), defaultdict(set)
    assert manifest.keys() == PUBLISHERS.keys()
    for name, entries in manifest.items():
        assert len({entry.path for entry in entries}) == len(entries)
        for entry in entries:
            roles[name, entry.source].add(entry.role)
    assert {frozenset(own) for own in roles.values()} == {
        frozenset([x]) for x in ("fit", "calibrate", "test")
    }
    assert all(entry.path.startswith("train-") for entry in manifest["LibriSpeech"])


def test_missing_files_are_counted_and_their_publisher_named(tmp_path):
    with pytest.raises(DataError) as refusal:
        corpus.load(read_manifest(MANIFEST), tmp_path, tmp_path / "cache")
    assert all(place in str(refusal.value) for place in PUBLISHERS.values())
    assert "ambientsounds lacks 6 of 6 files, such as fireplace.ogg" in str(refusal.value)


def test_a_file_that_is_not_the_manifests_is_refused(copied, tmp_path):
    manifest, data = copied
    shutil.copy(data / "LibriSpeech/talker-1.flac", data / "LibriSpeech/talker-0.flac")
    with pytest.raises(DataError, match=r"talker-0\.flac differs from the manifest's"):
        corpus.load(read_manifest(manifest), data, tmp_path / "cache")


def test_the_cache_follows_the_manifest(copied, tmp_path):
    manifest, data = copied
    before = corpus.load(read_manifest(manifest), data, tmp_path / "cache")["fit"].voices
    old, new = ((data / f"LibriSpeech/talker-{n}.flac").read_bytes() for n in (0, 1))
    (data / "LibriSpeech/talker-0.flac").write_bytes(new)
    table = manifest / "LibriSpeech.tsv"
    table.write_text(table.read_text().replace(checksum(old), checksum(new)))
    after = corpus.load(read_manifest(manifest), data, tmp_path / "cache")["fit"].voices
    assert after[0].seconds == before[1].seconds != before[0].seconds


@pytest.mark.skipif(not shutil.which("dpkg-deb"), reason="it takes dpkg-deb to make a package")
def test_files_are_read_from_inside_a_debian_package(tmp_path):
    (tmp_path / "root/DEBIAN").mkdir(0o755, parents=True)
    fields = "Package: voice", "Version: 1", "Architecture: all", "Maintainer: none", "Description: none"
    (tmp_path / "root/DEBIAN/control").write_text("\n".join(fields) + "\n")
    (tmp_path / "root/hello.wav").write_bytes(b"hello")
    subprocess.run(["dpkg-deb", "--build", tmp_path / "root", tmp_path / "voice_1_all.deb"], check=True)
    entry = Entry("voice_1_all.deb/hello.wav", checksum(b"hello"), "fit", "talker", "voice")
    assert list(read_files([entry], tmp_path)) == [(entry, b"hello")]
