"""Type-check OCL and SOIL syntax trees into typed trees. The entry points are in `driver`."""
