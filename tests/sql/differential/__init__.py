"""Generates queries from the allow-list, for a heap table and its Iceberg twin to answer."""
