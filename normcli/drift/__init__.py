"""Tests whether a data set still resembles the fitted one."""
