"""The forms that labels come in: tables, RTTM, subtitles, TextGrids and our transcripts (docs/labels.md)."""
