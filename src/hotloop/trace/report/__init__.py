"""A trace's analysis as one HTML page."""
