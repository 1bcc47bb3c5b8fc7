"""The compiled loops. Each C file has a module of its name, with one typed function for each kernel."""
