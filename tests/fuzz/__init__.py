"""The fuzz targets, and the program that runs them: python3 -m fuzz."""
