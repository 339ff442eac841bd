"""Which pods go, and how far the number may fall."""
