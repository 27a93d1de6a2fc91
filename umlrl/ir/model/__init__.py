"""Define the typed model that every reader produces, independent of any file format."""
