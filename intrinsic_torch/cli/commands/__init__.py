"""A file for each command. The docstring of `intrinsic_torch.cli` says how to add one."""
