"""From a source and a method's name to a result."""
