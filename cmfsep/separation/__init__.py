"""From a recording and what is known of its sources to a stream of stems."""
