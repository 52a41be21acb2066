"""The kernel study: predicts a script at every point of a grid, ranks the points and sets measurements beside them."""
