"""Types of the NumPy arrays that the runtime passes between its modules."""

import numpy as np
from numpy.typing import NDArray

type BoolArray = NDArray[np.bool_]
type IntArray = NDArray[np.integer]
type FloatArray = NDArray[np.floating]
type Int8Array = NDArray[np.int8]
type Int32Array = NDArray[np.int32]
type Int64Array = NDArray[np.int64]
type Float32Array = NDArray[np.float32]
type Float64Array = NDArray[np.float64]
