"""Scoring stems against the true sources and turns against the true ones, and reporting the scores.

files/ finds each mixture's files. `comparison` pairs them (`matching`), checks them (`truth`) and measures
them (`scores`). `scoresheet` holds the results as rows, which `summary`, `tables` and report/ present.
"""
