"""From a corpus and a configuration to trained weights."""
