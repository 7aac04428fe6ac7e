"""One file for each action. A class that derives from `Action` here is found by its name."""
