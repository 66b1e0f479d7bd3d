"""The questions behind a map, asked of a run and saved in its folder."""
