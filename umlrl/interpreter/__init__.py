"""Run OCL and SOIL on an object graph. This reference interpreter is the compiler's test oracle."""
