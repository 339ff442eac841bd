"""Which pods are worth starting or keeping, for the work and the data of each group."""
