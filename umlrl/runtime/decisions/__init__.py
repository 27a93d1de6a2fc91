"""The decision function that the controller, the exports, `verify` and `report` share."""
