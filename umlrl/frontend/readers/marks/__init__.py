"""Parse the marks file, `<stem>.marks.toml`, and apply it to a model of any format."""
