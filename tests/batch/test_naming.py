"""The template for outputs' names."""

from pathlib import Path

import pytest

from cmfsep import CmfsepError, Settings
from cmfsep.batch.finding import Mixture
from cmfsep.batch.jobs import Recipe
from cmfsep.batch.naming import TEMPLATE, OutputLayout, name_part
from cmfsep.batch.plan import plan_jobs

OUT = Path("out")


@pytest.mark.parametrize(
    ("template", "path", "folder"),
    [
        (TEMPLATE, "x/y/{stem}_5s-end/anna.wav", "x/y/{stem}_5s-end"),
        ("{mixture}-{stem}.wav", "{stem}_5s-end-anna.wav", None),
        ("./{stem}\\{folder}_{mixture}", "anna/x-y_{stem}_5s-end.wav", "."),
        ("{stem}", "anna_5s-end.wav", None),
    ],
)
def test_fields_are_filled_in_once(template, path, folder):
    layout = OutputLayout(root=OUT, template=template, part=name_part(5, None))
    outputs = layout.outputs(Mixture(Path("in.wav"), "{stem}", ("x", "y")), ["anna"])
    assert (outputs.stems, outputs.folder) == ({"anna": OUT / path}, folder and OUT / folder)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{mixture}", "has no {stem}"),
        ("{track}/{stem}", "holds {track}"),
        ("{stem.__class__}", "holds {stem.__class__}"),
        ("{stem}.mp3", "choose with --format"),
        ("../{stem}", "leads out"),
        ("{folder}../{stem}", "leads out"),
        ("/tmp/{stem}", "leads out"),
        ("C:/{stem}", "holds ':'"),
        ("{stem}/", "is empty"),
        ("{stem}/{folder}", "ends in {folder}"),
    ],
)
def test_a_bad_template_is_refused(template, message):
    with pytest.raises(CmfsepError, match=message):
        OutputLayout(root=OUT, template=template)


@pytest.mark.parametrize(
    ("template", "names", "message"),
    [
        ("{stem}", ["a", "b"], "a and b: the stems of both"),
        ("{mixture}_{stem}", ["é", "E\u0301"], "the stems of both"),
        (TEMPLATE, ["take", "take."], "the stems of both"),
        ("{folder}/{stem}", ["a", "talker-1.wav/b"], "both a file and a folder"),
        ("{mixture}{mixture}{stem}", ["a" * 130], "over 255 bytes"),
    ],
)
def test_names_are_checked_while_planning(template, names, message):
    mixtures = [Mixture(Path(name), Path(name).name, Path(name).parent.parts) for name in names]
    with pytest.raises(CmfsepError, match=message):
        plan_jobs(
            Recipe(settings=Settings(talkers=2)), mixtures, OutputLayout(root=OUT, template=template), None
        )
