"""Controllers as short lists of OCL rules, for design reviews."""
