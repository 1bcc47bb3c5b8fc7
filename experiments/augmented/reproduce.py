"""Both experiments of Looney and Mandic's "Augmented complex matrix factorisation", as tables and plots."""

import argparse
from pathlib import Path

import constellations
import microphones

from cmfsep import CmfsepError, plots


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where results.md and the pictures go")
    folder = parser.parse_args().folder
    try:
        plots.require()
    except CmfsepError as error:
        parser.exit(1, f"{error}\n")
    folder.mkdir(parents=True, exist_ok=True)
    results = "".join(
        f"## {name}\n\n{run(folder)}\n\n![{name}]({name.lower()}.png)\n\n"
        for name, run in [("Constellations", constellations.run), ("Microphones", microphones.run)]
    )
    (folder / "results.md").write_text(results, encoding="utf-8")
    print(f"{results}{folder / 'results.md'}")


if __name__ == "__main__":
    main()
