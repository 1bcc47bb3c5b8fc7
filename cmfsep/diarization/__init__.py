"""Speaker diarization: who speaks when. `pipeline.diarize` is the one way in."""
