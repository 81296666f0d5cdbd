"""One module for each part of the page. Each turns a `Study` into a `Section`, empty if it has no data."""
