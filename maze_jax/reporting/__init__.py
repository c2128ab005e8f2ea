"""Tables and pictures, and the base of every typed report. It knows no task."""
