"""The separator that a user can assemble from scikit-learn: KL NMF on magnitudes, and a ratio mask.

baseline.py train AUDIO -o NAME.npz [--rank N]      without a rank, every frame is a basis
baseline.py separate FOLDER -b A.npz -b B.npz -o DIR
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import ShortTimeFFT
from sklearn.decomposition import non_negative_factorization
from sklearn.exceptions import ConvergenceWarning


def transform(rate: int) -> ShortTimeFFT:
    hop = round(0.016 * rate)
    return ShortTimeFFT.from_window("hann", rate, nperseg=4 * hop, noverlap=3 * hop)


def factorise(spectrum: np.ndarray, **options: object) -> tuple[np.ndarray, np.ndarray]:
    magnitudes = np.abs(spectrum).T.astype(np.float32, order="C")
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return non_negative_factorization(magnitudes, solver="mu", beta_loss=1, random_state=0, **options)[:2]


def train(audio: Path, output: Path, rank: int | None) -> None:
    samples, rate = soundfile.read(audio)
    spectrum = transform(rate).stft(samples)
    bases = factorise(spectrum, n_components=rank, init="random")[1] if rank else np.abs(spectrum).T
    np.savez(output, bases=bases.astype(np.float32))


def separate(folder: Path, trained: list[Path], output: Path) -> None:
    sources = [np.load(path)["bases"] for path in trained]
    bases = np.concatenate(sources)
    owner = np.repeat(range(len(sources)), [len(source) for source in sources])
    for mixture in sorted(folder.glob("*.wav")):
        samples, rate = soundfile.read(mixture)
        stft = transform(rate)
        spectrum = stft.stft(samples)
        weights, _ = factorise(spectrum, H=bases, update_H=False, n_components=len(bases))
        total = weights @ bases + np.finfo(np.float32).tiny
        (output / mixture.stem).mkdir(parents=True, exist_ok=True)
        for j, path in enumerate(trained):
            mask = weights[:, owner == j] @ sources[j] / total
            stem = stft.istft(spectrum * mask.T, k1=len(samples))
            soundfile.write(output / mixture.stem / f"{path.stem}.wav", stem, rate, "FLOAT")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("verb", choices=["train", "separate"])
    parser.add_argument("input", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("-b", "--bases", type=Path, action="append")
    parser.add_argument("--rank", type=int)
    options = parser.parse_args()
    if options.verb == "train":
        train(options.input, options.output, options.rank)
    else:
        separate(options.input, options.bases, options.output)
