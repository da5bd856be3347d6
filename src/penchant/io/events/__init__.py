"""The event store, and how its entries join a data set or a model."""
