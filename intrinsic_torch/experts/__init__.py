"""The estimator: descriptors, the mixture of experts and the pipeline around them."""
