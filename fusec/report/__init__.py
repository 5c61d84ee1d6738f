"""`fusec explain --html`: one page that shows a compilation, and needs no other file."""
