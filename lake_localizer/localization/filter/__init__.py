"""One filter for every method: motions and measurements in, a belief out. Poses are the camera's."""
