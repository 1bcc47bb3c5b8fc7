"""Scoring stems against the true sources and turns against the true ones, and reporting the scores.

files/ finds what belongs to each mixture; `comparison` pairs it (`matching`), checks it (`truth`) and
measures it (`scores`); `scoresheet` holds the results as rows, which `summary`, `tables` and report/ present.
"""
