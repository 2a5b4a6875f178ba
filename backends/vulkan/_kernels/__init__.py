"""The host side of our own shaders: each module turns a move into the dispatch of one shader."""
