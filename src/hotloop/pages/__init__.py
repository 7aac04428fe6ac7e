"""What the reports of all lanes share: the look of pages and plots, and tables as files."""
