"""Across samples: sites, genotypes, and what each sample gains from the others."""
