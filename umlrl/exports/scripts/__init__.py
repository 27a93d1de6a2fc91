"""Episodes as SOIL scripts that USE can replay."""
