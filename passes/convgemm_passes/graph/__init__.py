"""Passes over the model."""
