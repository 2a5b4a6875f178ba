"""Cases near a given one, chosen at random. Sequences, the fuzzer and the diagnosis all draw from these edits."""
