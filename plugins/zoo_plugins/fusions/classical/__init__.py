"""The baselines that scikit-learn fits. Torch alone holds and runs them."""
