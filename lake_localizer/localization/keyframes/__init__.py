"""The default method: match DINOv2 patches with those of keyframes, then fit the pose to their depths."""
