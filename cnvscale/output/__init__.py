"""What a run hands over: VCF, tables, plots and reports."""
