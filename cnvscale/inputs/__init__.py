"""Text files that people write: regions, sample sheets, count tables and genes."""
