"""Tables and histograms that describe a fit."""
