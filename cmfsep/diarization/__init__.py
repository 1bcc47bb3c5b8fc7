"""Who speaks when, learned from the recording alone.

`graph` links each stretch of speech to the ones that sound most like it, and `clustering` cuts that graph
into voices. `classifier` learns those voices, alone and summed, and `states` follows them through time.
`finding` runs these in order, with the user's `prior` as evidence. `gating` splits a spectrum by the result.
"""
