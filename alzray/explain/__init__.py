"""Grad-CAM and SHAP for a run's refitted models, on the subjects held out from them."""
