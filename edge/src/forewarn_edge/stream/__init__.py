"""Live readings: parsing them, putting them on the grid, and scoring them as they come."""
