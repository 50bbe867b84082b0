"""From raw bins to expected depth and its noise."""
