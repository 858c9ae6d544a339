"""The watcher: rows in the order of time, and the incidents among them.

`rows` reads them, `watcher` passes them through the kernels, and `pager` makes incidents of what
those note. `incidents` is the same for a whole table, and `start` makes a watcher from a fit.
"""
