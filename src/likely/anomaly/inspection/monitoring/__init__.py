"""A table as the watcher saw it, from two runs in the order of time.

The first, in `chronicle`, finds the incidents, their `causes` and the `period`. That settles what
is worth drawing, and the second gathers only that: some `series`, and the `lanes` of all groups.
"""
