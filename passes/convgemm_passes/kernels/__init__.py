"""The kernel emitter: one main loop, one direct loop, one epilogue."""
