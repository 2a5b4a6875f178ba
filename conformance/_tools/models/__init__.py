"""`conformance import`: the data-movement nodes of a model, as case files."""
