"""The dialogs that belong to no selection."""
