"""From the paths on a command line to rows of scores."""
