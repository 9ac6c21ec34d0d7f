"""Many trainings at once, on local processes or a Ray cluster, and the choice of the best.

`sweep` makes a `job` of each run, with its plant in a `parcel`, and hands the jobs to `local` or `cluster`.
`folder` keeps what has finished, and `result` ranks it.
"""
