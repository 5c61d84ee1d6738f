"""From `import fusec` to the first result, in fresh processes."""
