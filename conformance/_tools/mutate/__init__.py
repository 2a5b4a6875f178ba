"""`conformance mutate`: plants small faults in GLSL, one at a time, and sees which the suite catches."""
