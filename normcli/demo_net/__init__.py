"""A tiny NumPy MLP that demonstrates normalize, train, predict and denormalize."""
