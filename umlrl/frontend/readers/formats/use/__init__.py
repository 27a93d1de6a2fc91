"""Read the textual models of the USE tool."""
