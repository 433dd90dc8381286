"""Byte-level I/O: files, pipes, directories, object stores and compression."""
