"""Serving the REST catalog protocol, and writing to other catalogs."""
