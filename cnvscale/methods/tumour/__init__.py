"""From changes in depth to copy numbers: purity, cell fractions and origin."""
