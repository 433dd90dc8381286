"""Process-wide state of the command: signals, descriptors and the allocator."""
