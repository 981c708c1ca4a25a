"""How an option is declared and checked. Each is declared once, beside the code that uses it."""
