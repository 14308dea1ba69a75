"""The farm as the GUI knows it. Every call to the farm is made here, off the UI thread."""
