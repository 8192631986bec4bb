"""A run's kernels in a bundle: their recipes and images, and the guests that counted them."""
