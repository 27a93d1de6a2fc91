"""Provide one `FormatReader` for each file format. `base` states what a reader must do."""
