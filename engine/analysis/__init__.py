"""Analyses of one step: explanations, gradient flow, Jacobians, findings and visualizations."""
