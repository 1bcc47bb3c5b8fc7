"""Separating files: one job for each mixture, run in this process, in several, or on a cluster.

`finding` lists the mixtures, `naming` their outputs, and `plan` makes `jobs` of them. `running` hands those
to a `worker`, here or through `pool` or `cluster`; each of the three has a `run` that yields an Outcome for
every job. A worker gets its bases from `sources`.
"""
