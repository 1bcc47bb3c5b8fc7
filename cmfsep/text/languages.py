"""Language codes, and numbers as each language speaks them."""

import re

from cmfsep.errors import CmfsepError, import_extra

# The languages in which num2words 0.5.14 has words for numbers of every length that we ask of it. Amharic is
# not among them: it fails from four digits and never returns from seven.
SPELLED = re.findall(
    r"\w+",
    "ar az be bn ca ce cs cy da de en eo es fa fi fr he hu id is it ja kk kn ko lt lv nl no pl pt ro ru sk "
    "sl sr sv te tet tg th tr uk vi",
)
_NUM2WORDS_CODES = {"kk": "kz"}

# These map a pattern for each sign or abbreviation that Whisper writes to the words that are spoken.
_SIGNS = {
    "en": {
        r"%|\bper cent\b": "percent",
        r"\$ ?1(?![.,]?\d)": "1 dollar",
        r"\$ ?(\d(?:[.,]?\d)*(?: (?:thousand|million|billion))?)": r"\1 dollars",
        r"£ ?(\d(?:[.,]?\d)*(?: (?:thousand|million|billion))?)": r"\1 pounds",
        "&": "and",
        r"\bmr\b": "mister",
        r"\b(?:mrs|missis)\b": "missus",
        r"\bdr\b": "doctor",
        r"\bprof\b": "professor",
        r"\bjr\b": "junior",
        r"\bvs\b": "versus",
        r"\betc\b": "et cetera",
        r"\bok\b": "okay",
    },
    "de": {"%": "prozent", r"\bdr\b": "doktor"},
    "es": {"%": "por ciento", r"\bsr\b": "señor", r"\bsra\b": "señora"},
    "fr": {r"%|\bpourcents?\b": "pour cent", r"\bmme\b": "madame"},
    "it": {r"%|\bpercento\b": "per cento"},
    "nl": {"%": "procent"},
    "pt": {"%": "por cento", r"\bsr\b": "senhor", r"\bsra\b": "senhora"},
}

_CODE = re.compile(r"([a-z]{2,3})(?:[-_]([a-z]{2}|\d{3}))?", re.IGNORECASE | re.ASCII)
# An English number groups thousands with commas, and may end in decimals or as an ordinal: 1,500.25 or 3rd.
_ENGLISH = re.compile(r"(\d{1,3}(?:,\d{3}){1,4}(?!\d)|\d{1,15})(?P<ending>\.\d{1,9}|(?:st|nd|rd|th)\b)?")
# In other languages a comma or a point is taken to group thousands only if three digits follow it.
_WHOLE = re.compile(r"([1-9]\d{0,2}(?:[.,]\d{3}){1,4}(?!\d)|\d{1,15})(?P<ending>)")


def split_code(code: object) -> tuple[str, str]:
    """A language and its region, which may be empty: pt-BR, pt_br and PT_BR are ("pt", "BR")."""
    if not isinstance(code, str) or not (match := _CODE.fullmatch(code.strip())):
        raise CmfsepError(f"the language is {code!r}; expected a code such as en, it or pt-BR")
    return match[1].lower(), (match[2] or "").upper()


def spell_signs(text: str, code: str) -> str:
    """Spell out signs and abbreviations, such as "%" and "mr.", in lower-case text."""
    for pattern, words in _SIGNS.get(split_code(code)[0], {}).items():
        text = re.sub(pattern, f" {words} ", text)
    return text


def spell_numbers(text: str, code: str) -> str:
    """Spell out digits where num2words can, since Whisper writes "15" and wav2vec2 writes "fifteen"."""
    language, region = split_code(code)
    if language not in SPELLED:
        return text
    known = _NUM2WORDS_CODES.get(language, language)
    # For a region that it lacks, num2words falls back on the first two letters, so a longer code gets none.
    if region and len(language) == 2:
        known += f"_{region}"

    def spell(match: re.Match[str]) -> str:
        digits, ending = re.sub("[.,]", "", match[1]), match["ending"] or ""
        number = digits + ending if ending.startswith(".") else int(digits)
        kind = "ordinal" if ending.isalpha() else "cardinal"
        try:
            return f" {import_extra('num2words', 'asr').num2words(number, lang=known, to=kind)} "
        except (NotImplementedError, OverflowError):  # The number is too large to have words.
            return match[0]

    return (_ENGLISH if language == "en" else _WHOLE).sub(spell, text)
