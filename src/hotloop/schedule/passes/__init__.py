"""Rules of thumb that apply actions all over a program. Each leaves its doubtful choices to the search."""
