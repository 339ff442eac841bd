"""Tasks and clients' requests are counted, and routed to the groups that can take them."""
