"""Looney and Mandic's complex matrix factorisations. `separate` uses none of them."""
