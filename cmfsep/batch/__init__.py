"""Separating files: one job for each mixture, run in this process, in several, or on a cluster.

`finding` lists the mixtures, `naming` names their outputs, and `plan` makes a job of each. `running` hands
the jobs to a `worker`, either directly or through `pool` or `cluster`, and yields an Outcome for each.
"""
