"""The watcher's kernels: `signals` judges each group by itself, and `alarms` the fleet."""
