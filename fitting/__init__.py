"""The scripts that make the weights in cmfsep/weights. docs/fitting.md has the method and the data."""
