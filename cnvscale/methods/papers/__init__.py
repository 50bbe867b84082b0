"""OTSUCNV and MSCNV, as their authors describe them."""
