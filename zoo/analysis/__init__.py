"""Explaining, compressing and exporting a trained model."""
