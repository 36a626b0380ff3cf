"""The built-in geometries, found through the entry-point group like anyone else's."""
