"""Running a trace's operators and collectives again, without the model."""
