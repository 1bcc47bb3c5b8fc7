"""Separating files: one job for each mixture, run in this process, in several, or on a cluster.

`finding` lists the mixtures and `plan` names their outputs. `worker` does a job; `pool` and `cluster` hand
jobs to workers elsewhere. Each of those three has a `run` that yields an Outcome for every job.
"""
