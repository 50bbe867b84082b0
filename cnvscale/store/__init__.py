"""The zarr store: its layout, its completion records and its lease."""
