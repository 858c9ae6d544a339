"""How a time is written: its date, its time of day, its zone, or as a number."""
