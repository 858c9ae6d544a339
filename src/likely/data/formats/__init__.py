"""From the bytes of a file to a sheet of cells."""
