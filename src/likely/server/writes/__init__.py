"""What `--writable` adds: a journal of writes, and models that follow it.

A write is acknowledged once it is in the journal. Each worker holds a replica, which is the last
folded model with the later writes applied in the journal's order.
"""
