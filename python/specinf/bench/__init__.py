"""`specinf bench`: every way of sharing, measured with the demo's method."""
