"""The controller's side of the helper's control socket. docs/helper.md is the contract."""
