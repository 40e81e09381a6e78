"""`maelstrom lab tuning`: what `auto` reaches, beside its yardsticks and its goals."""
