"""Manifests as spreadsheets save them."""

from dataclasses import replace

import pytest

from cmfsep import CmfsepError
from cmfsep.manifests import Row, read_manifest

HEADER = "mixture_ID,mixture_path,source_2_path,source_1_path,length,bases_1_path"
CLEAN = f"{HEADER}\n007,mix/é a.wav,b.wav,a.wav,5,a.npz\n"


@pytest.fixture
def read(tmp_path):
    def read(text, needs=()):
        (tmp_path / "set.csv").write_bytes(text.encode())
        return read_manifest(tmp_path / "set.csv", needs)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t").replace("\n", "\r"),
        "My set,,,\n,,,\n" + CLEAN.replace("\n", ",,\n") + ",,,,,,\n\n",
        CLEAN.replace(",", " , ").replace("mixture_ID", "Mixture ID"),
        "\n".join(f'{n},"' + line.replace(",", '","') + '"' for n, line in enumerate(CLEAN.splitlines())),
        f"{CLEAN}{HEADER}\n# 008,left out.wav\n",
    ],
)
def test_every_form_gives_the_same_row(text, read, tmp_path):
    (row,) = read(text)
    sources, bases = {"s1": tmp_path / "a.wav", "s2": tmp_path / "b.wav"}, {"s1": tmp_path / "a.npz"}
    assert replace(row, where="") == Row("007", "", tmp_path / "mix/é a.wav", sources, bases, None, None)
    assert list(row.sources) == ["s1", "s2"]


def test_a_path_is_found_as_another_system_spells_it(read, tmp_path):
    (tmp_path / "mix").mkdir()
    (tmp_path / "mix" / "é.wav").touch()
    assert read("mixture_path\nmix\\e\u0301.wav", ["mixture"])[0].mixture.samefile(tmp_path / "mix" / "é.wav")


def test_without_an_id_a_mixture_goes_by_its_file(read):
    assert [row.id for row in read("mixture_path\nx/a.wav\nx/b.wav")] == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{HEADER}\na,a.wav\n\nA,b.wav", "row 4: has the mixture_ID 'A', as row 2 has"),
        (f"title\n{HEADER}\n../a,a.wav", r"row 3: the mixture_ID '\.\./a' holds '/'"),
        (f"{HEADER}\n..,a.wav", "row 2: the mixture_ID '..' starts with a dot"),
        (f"{HEADER}\na,,b.wav", "row 2: has no mixture_path"),
        (f"{HEADER}\na,a,1.wav,b.wav,c.wav,5,a.npz", "row 2: has 7 cells under a header of 6"),
        (f'{HEADER}\na,"a.wav\nb,b.wav\n', "row 2: is not CSV"),
        (f"{HEADER},bases_1_path\n", "two columns named bases_1_path"),
        (f"{HEADER}\n", "no rows"),
        ("id,path\na,a.wav", "no column named mixture_path"),
    ],
)
def test_a_fault_is_named_with_its_row(text, message, read):
    with pytest.raises(CmfsepError, match=message):
        read(text)


def test_only_the_files_that_are_needed_must_exist(read, tmp_path):
    (tmp_path / "a.npz").touch()
    assert read(CLEAN, ["bases", "noise"])
    with pytest.raises(CmfsepError, match=r"row 2: .*a\.wav does not exist"):
        read(CLEAN, ["bases", "sources"])


@pytest.mark.parametrize("column", ["label_path", "labels_file", "base_1_path"])
def test_a_misspelt_column_is_not_dropped(column, cli, tmp_path):
    (tmp_path / "set.csv").write_text(f"mixture_path,{column}\na.wav,a.txt\n")
    assert f"column {column}, which" in cli("separate", tmp_path / "set.csv", "-o", tmp_path).stderr
