"""How a number is written: its shape, its decimal mark and its unit."""
