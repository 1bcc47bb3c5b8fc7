"""The public audio that every shipped weight is fitted on, as 16 kHz mono. docs/fitting.md credits it.

Most comes from Debian's packages, which are downloaded and unpacked but not installed. The rest is a folder
with a file for each talker in talkers/ and calibration/, and for each noise in noises/.
"""

import io
import pickle
import re
import struct
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import soundfile
import soxr

RATE = 16_000
CACHE = Path("out/fitting")
LEAST_SECONDS, MOST_SECONDS = 20, 300  # of one talker
PIECE_SECONDS = 60  # of one piece of music or one effect

# A package, and a pattern for its files of speech. The pattern's groups together name the talker.
SPEECH = [
    *(
        (f"asterisk-core-sounds-{code}-g722", r"sounds/(\w+)/[\w-]+\.g722")
        for code in ("en", "fr", "it", "ru")
    ),
    ("asterisk-prompt-it-menardi-wav", r"sounds/(\w+)/[\w-]+\.wav"),
    ("asterisk-prompt-es-co", r"sounds/(\w+)/[\w-]+\.gsm"),
    ("asterisk-prompt-fr-armelle", r"sounds/(\w+)/[\w-]+\.gsm"),
    ("festvox-ru", r"(msu_ru)\w+/wav/.*\.wav"),
    *((f"fillets-ng-data-{code}", r"/\w+-([mv])-[^/]*\.ogg") for code in ("cs", "nl")),
    ("fillets-ng-data-cs", r"(hole|keys|linux|gods|briefcase|viking2)/cs/\w+-([l0-4]|b\d|kd)-[^/]*\.ogg"),
    ("fillets-ng-data-cs", r"(captain|bathyscaph|city|corridor)/cs/\w+-(leb|p|hs|r)-[^/]*\.ogg"),
    ("fillets-ng-data-nl", r"(keys|electromagnet)/nl/\w+-([0-4])-[^/]*\.ogg"),
    *((name, r"/(e[ns])/(|D|I|T|B|P|E|L|BJ|VB)\d+\.ALS") for name in ("drascula", "drascula-spanish")),
    ("ktuberling-data", r"sounds/([a-z]+)/.*\.(?:ogg|wav|opus)"),
    ("klettres-data", r"klettres/(\w+)/(?:alpha|syllab)/.*\.ogg"),
    ("tuxpaint-stamps-default", r"_desc_(\w+)\.ogg"),
    (
        "hedgewars-data",
        r"voices/(British|Classic|Default\w*|HillBilly|Mobster|Pirate|Russian\w*|Surfer)/\w+\.ogg",
    ),
]
NOT_WORDS = re.compile(r"beep|tone|monkeys|Byebye|Firepunch|Jump|Laugh|Ooff|Ow\d|Poison|Hmm|Kiss")
SOUNDS = {
    "music": [
        ("asterisk-moh-opsound-wav", r"\.wav"),
        ("colobot-common-sounds", r"music/.*\.ogg"),
        ("drascula-music", r"\.ogg"),
        ("fillets-ng-data", r"music/.*\.ogg"),
        ("hedgewars-data", r"Music/.*\.ogg"),
        ("scratch", r"Sounds/(Music Loops/(?!Human)|Instruments/).*\.(wav|mp3)"),
        ("sonic-pi-samples", r"/(guit|loop|ambi|bass)_\w+\.flac"),
        ("wesnoth-1.16-music", r"\.ogg"),
    ],
    "notes": [("lmms-common", r"samples/(instruments|stringsnpads|basses)/(?!harpsi).*\.ogg")],
    "effects": [
        ("bucklespring-data", r"\.wav"),
        ("colobot-common-sounds", r"sounds/.*\.wav"),
        ("lomiri-sounds", r"\.ogg"),
        ("minetest-data", r"\.ogg"),
        ("scratch", r"Sounds/(Effects|Electronic|Percussion)/.*\.(wav|mp3)"),
        ("sonic-pi-samples", r"/(elec|glitch|misc|perc|vinyl|tabla|drum)_\w+\.flac"),
        ("tuxpaint-stamps-default", r"stamps/(household|vehicles|hobbies)/(?!.*_desc).*\.ogg"),
    ],
    "places": [
        ("lincity-ng-data", r"sounds/(?!Market|School|Univ|Sports|Resid|Shanty|Commune|Health).*\.wav"),
        ("widelands-data", r"sound/(?!taverns|military|atlanteans|barbarians|empire)\w+/.*\.ogg"),
    ],
    "calls": [
        ("hedgewars-data", r"voices/\w+/Laugh\.ogg"),
        ("scratch", r"Sounds/(Animal/|Human/(?!Party)).*\.(wav|mp3)"),
        ("tuxpaint-stamps-default", r"stamps/animals/(?!.*_desc).*\.ogg"),
    ],
}


class Corpus(NamedTuple):
    """talkers: each one's utterances, trimmed. sounds: clips by kind, with the folder's under "noises"."""

    talkers: dict[str, list[np.ndarray]]
    sounds: dict[str, list[np.ndarray]]


def load(folder):
    """Decoded once, and then kept under CACHE."""
    kept = CACHE / "corpus.pickle"
    if not kept.exists():
        corpus = _talkers(Path(folder)), _sounds(Path(folder))
        kept.write_bytes(pickle.dumps(corpus))
    return Corpus(*pickle.loads(kept.read_bytes()))


def read_talkers(folder):
    return {f"read/{path.stem}": _utterances(_decode(path)) for path in sorted(Path(folder).iterdir())}


def _talkers(folder):
    clips = defaultdict(list, read_talkers(folder / "talkers"))
    files = defaultdict(list)
    for package, pattern in SPEECH:
        for path, match in _files(package, pattern):
            if path.stat().st_size and not NOT_WORDS.search(path.name):
                files["/".join([package, *match.groups()])].append(path)
    for name, sources in (files | _amazon_queen()).items():
        for index in np.random.default_rng(0).permutation(len(sources)):
            if sum(map(len, clips[name])) < MOST_SECONDS * RATE:
                clips[name] += _utterances(_decode(sources[index]))
    return {name: own for name, own in clips.items() if sum(map(len, own)) >= LEAST_SECONDS * RATE}


def _sounds(folder):
    sounds = {"noises": [_decode(path) for path in sorted((folder / "noises").iterdir())]}
    for kind, places in SOUNDS.items():
        clips = (_decode(path, PIECE_SECONDS) for place in places for path, _ in _files(*place))
        sounds[kind] = [clip for clip in clips if len(clip) > RATE // 10 and clip.std() > 1e-4]
    return sounds


def _amazon_queen():
    """The game keeps its MP3s in one archive, named by dialogue; J is its hero and P whom he talks to."""
    ((path, _),) = _files("flight-of-the-amazon-queen", r"queen\.1c")
    archive, files = path.read_bytes(), defaultdict(list)
    (count,) = struct.unpack_from(">H", archive, 13)
    for name, _, start, size in struct.iter_unpack(">12sBII", archive[15 : 15 + 21 * count]):
        if match := re.match(rb"(\d\d)....([PJ]).\.SB", name):
            who = match[1].decode() if match[2] == b"P" else "hero"
            files[f"flight-of-the-amazon-queen/{who}"].append(io.BytesIO(archive[start : start + size]))
    return files


def _files(package, pattern):
    root = CACHE / "packages" / package
    if not root.exists():
        root.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["apt-get", "download", package], cwd=root.parent, check=True)
        (archive,) = root.parent.glob(f"{package}_*.deb")
        subprocess.run(["dpkg-deb", "-x", archive, root], check=True)
        archive.unlink()
    paths = sorted(path for path in root.rglob("*") if not path.is_symlink())
    return [(path, match) for path in paths if (match := re.search(pattern + "$", path.as_posix()))]


def _decode(source, seconds=600):
    suffix = getattr(source, "suffix", "")
    if suffix == ".ALS":  # bare bytes
        audio, rate = np.fromfile(source, np.uint8)[64:-64] / np.float32(128) - 1, 11025
    elif suffix in (".g722", ".gsm"):
        with av.open(source, format=suffix[1:]) as file:
            frames = list(file.decode(audio=0))
        audio, rate = np.hstack([f.to_ndarray()[0] for f in frames]) / np.float32(32768), frames[0].rate
    else:
        with soundfile.SoundFile(source) as file:
            rate = file.samplerate
            audio = file.read(seconds * rate, "float32", always_2d=True).mean(axis=1)
    return soxr.resample(audio - audio.mean(), rate, RATE) if len(audio) else audio


def _utterances(audio):
    """Cut at pauses of 0.3 s, with a little of each pause left on either side."""
    hop = RATE // 100
    power = np.square(audio[: len(audio) // hop * hop]).reshape(-1, hop).mean(axis=1)
    if not power.any():
        return []
    loud = power.max()
    sounding = np.flatnonzero(power > np.clip(6 * np.quantile(power, 0.05), 3e-4 * loud, 1e-2 * loud))
    runs = np.split(sounding, 1 + np.flatnonzero(np.diff(sounding) > 30))
    return [audio[max(run[0] - 3, 0) * hop : (run[-1] + 5) * hop] for run in runs if len(run) > 15]


def split(talkers):
    """Those that the speaker network learns, and some of Debian's that are kept to calibrate its scores."""
    kept = [name for name in talkers if not name.startswith(("read/", "flight", "drascula"))][2::7]
    return {name: talkers[name] for name in talkers if name not in kept}, {
        name: talkers[name] for name in kept
    }
