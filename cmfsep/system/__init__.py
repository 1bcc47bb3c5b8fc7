"""What the operating system provides: paths, atomic outputs, signals and processors."""
