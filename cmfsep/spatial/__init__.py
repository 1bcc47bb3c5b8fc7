"""Multichannel separation: spatial covariances, and the filters that follow from them."""
