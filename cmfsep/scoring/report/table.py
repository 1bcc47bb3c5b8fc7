"""Tables of scores as HTML."""

from collections.abc import Mapping, Sequence

from cmfsep.scoring.scoresheet import COLUMNS
from cmfsep.scoring.summary import Mean
from cmfsep.scoring.tables import number


def interval(mean: Mean, key: str, signed: bool = False) -> str:
    """A mean ± its margin. A `signed` mean is a difference, and is bold if its interval excludes zero."""
    text = number(mean.value, key)
    if signed and mean.value > 0:
        text = f"+{text}"
    if mean.margin is None:
        return text
    if signed and abs(mean.value) > mean.margin:
        text = f"<strong>{text}</strong>"
    return f"{text} <small>±{number(mean.margin, key)}</small>"


def table(lines: Sequence[Mapping[str, str]], names: Sequence[str]) -> str:
    """Each line maps headings to HTML. Cells repeat their headings, since a phone shows a line as a card."""
    order = [*names, "Scores", "Pairs", *(column.heading for column in COLUMNS.values())]
    headings = [heading for heading in order if any(heading in line for line in lines)]
    kinds = {heading: 'class="name"' if heading in names else f'data-of="{heading}"' for heading in headings}
    head = "".join(f"<th {kind}>{heading}</th>" for heading, kind in kinds.items())
    cells = (
        (f"<td {kind}>{line.get(heading, '')}</td>" for heading, kind in kinds.items()) for line in lines
    )
    body = "\n".join(f"<tr>{''.join(own)}</tr>" for own in cells)
    return f'<div class="wide"><table><thead><tr>{head}</tr></thead><tbody>\n{body}</tbody></table></div>'
