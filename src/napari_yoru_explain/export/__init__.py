"""Results for people: words, colours, figures, stacks and videos."""
