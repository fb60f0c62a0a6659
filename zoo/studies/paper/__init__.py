"""The tables and figures that a paper needs of a comparison."""
