"""Alignments and the reference: BGZF, indexes, the record walker, CRAM and FASTA."""
