"""`convgemm bench`: a model with and without the plugin. See docs/commands.md."""
