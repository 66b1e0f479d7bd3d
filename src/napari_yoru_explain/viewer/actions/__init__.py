"""What the user can start: a request goes to a worker, and its results go into the state."""
