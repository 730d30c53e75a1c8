"""Leak-free sweeps of multimodal Alzheimer's models, on Ray."""
