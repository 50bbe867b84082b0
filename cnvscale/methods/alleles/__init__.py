"""What the reads of each allele say about a genome."""
