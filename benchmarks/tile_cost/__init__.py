"""Sets the tile cost model beside durations that Tenstorrent measured."""
