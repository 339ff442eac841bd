"""Which pods go, and how far the number may fall: no further than emptied pods would be deleted."""
