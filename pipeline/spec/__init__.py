"""What to run: a YAML file or dict, checked and resolved into a `Spec`."""
