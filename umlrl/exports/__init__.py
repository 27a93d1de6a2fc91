"""Export the controller in forms that need no umlrl: OCL rules, programs, and SOIL scripts."""
