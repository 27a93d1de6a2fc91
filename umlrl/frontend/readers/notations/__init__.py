"""Parse the textual notations that a model of any format may embed."""
