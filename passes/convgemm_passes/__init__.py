"""The compiler: passes that turn convolutions into scheduled kernels."""
