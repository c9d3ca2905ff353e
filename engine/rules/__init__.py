"""Rules: each array's equation as a book prints it, in a form that can be evaluated, shown and changed."""
