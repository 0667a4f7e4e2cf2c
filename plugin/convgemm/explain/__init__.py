"""`convgemm explain`: what becomes of each convolution. See docs/commands.md."""
