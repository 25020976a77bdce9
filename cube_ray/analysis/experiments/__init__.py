"""One module for each part of the paper: its tables, figures and findings."""
