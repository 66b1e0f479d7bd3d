"""The layers, which follow the state, and the mouse over them."""
