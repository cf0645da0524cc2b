"""Times tile programs beside their peers. Run it with `make bench`."""
