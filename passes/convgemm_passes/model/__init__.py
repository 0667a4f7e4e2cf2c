"""Plain data and arithmetic. Nothing here imports MLIR."""
