"""The clustering methods, each written once against the engine."""
