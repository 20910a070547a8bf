"""ROS 2 adapters."""

import os

# numpy's matrices are small here, and its idle threads would spin on the cores that ONNX Runtime needs.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
